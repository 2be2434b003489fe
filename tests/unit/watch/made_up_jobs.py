"""Jobs in the made-up API server, and what can happen to them."""

import time

from tests.unit.job_cluster import stamp, stamped
from tests.unit.watch.live_cluster import JOB_SETS, PODS, TORCH_JOBS

LOST_PEER = "RuntimeError: Connection closed by peer [10.0.0.2]:4711"


def traceback_of(error):
    frame = ['  File "/app/train.py", line 6, in <module>', "    main()"]
    return stamped(["step 1 loss 0.9", "Traceback (most recent call last):", *frame, error])


def training(*, until=None, count=60):
    """A log with a step each second, up to now or to that time."""

    def log(_):
        ago = time.time() - until if until else 0
        return "".join(f"{stamp(ago + count - step)} step {step} loss {1 / step:.4f}\n" for step in range(1, count + 1))

    return log


class Job:
    """A PyTorchJob whose ranks have trained for ten minutes."""

    path, header = TORCH_JOBS, {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob"}

    def __init__(self, cluster, name="mnist", *, namespace="vision", nodes="ab", labels=None, **container):
        self.cluster, self.name, self.namespace, self.nodes = cluster, name, namespace, nodes
        self.container = {"name": "pytorch", "image": "torch", "command": ["python", "train.py"], **container}
        metadata = {"name": name, "namespace": namespace, "creationTimestamp": stamp(600), "labels": labels or {}}
        spec = self.spec({"spec": {"containers": [self.container]}})
        self.body = cluster.put(self.path, {**self.header, "metadata": metadata, "spec": spec, "status": {}})
        self.start(age=590)

    def spec(self, template):
        return {"pytorchReplicaSpecs": {"Worker": {"replicas": len(self.nodes), "template": template}}}

    def pod_metadata(self, rank):
        labels = {"training.kubeflow.org/job-name": self.name, "training.kubeflow.org/replica-type": "worker"}
        owner = {**self.header, "name": self.name, "uid": self.body["metadata"]["uid"]}
        return {"name": f"{self.name}-worker-{rank}", "labels": labels, "ownerReferences": [owner]}

    def pod(self, rank, age):
        metadata = self.pod_metadata(rank) | {"namespace": self.namespace, "creationTimestamp": stamp(age)}
        spec = {"containers": [self.container], "schedulerName": "default-scheduler"}
        if not self.nodes[rank]:
            message = "0/3 nodes are available: 3 Insufficient nvidia.com/gpu."
            waits = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
            return {"metadata": metadata, "spec": spec, "status": {"phase": "Pending", "conditions": [waits]}}
        running = {"name": "pytorch", "state": {"running": {"startedAt": stamp(age)}}}
        status = {"phase": "Running", "containerStatuses": [running]}
        return {"metadata": metadata, "spec": spec | {"nodeName": self.nodes[rank]}, "status": status}

    def start(self, *, age=0, log=None):
        self.pods = [self.pod(rank, age) for rank in range(len(self.nodes))]
        for pod in self.pods:
            self.cluster.logs[pod["metadata"]["name"]] = training() if log is None else log
            self.cluster.put(PODS, pod)

    def stall(self, seconds):
        for pod in self.pods:
            self.cluster.logs[pod["metadata"]["name"]] = training(until=time.time() - seconds)

    def crash(self, error="KeyError: 'lr'", *, rank=0, code=1):
        pod = self.pods[rank]
        self.cluster.logs[pod["metadata"]["name"]] = traceback_of(error)
        ending = {"exitCode": code, "reason": "Error", "startedAt": stamp(500), "finishedAt": stamp()}
        pod["status"] |= {
            "phase": "Failed",
            "containerStatuses": [{"name": "pytorch", "state": {"terminated": ending}}],
        }
        self.cluster.put(PODS, pod)

    def mark(self, condition):
        self.body["status"] = {"conditions": [{"type": condition, "status": "True", "lastTransitionTime": stamp()}]}
        self.cluster.put(self.path, self.body)

    def remove_pods(self):
        """Those that run are killed on the way."""
        for rank, pod in enumerate(self.pods):
            pod["metadata"]["deletionTimestamp"] = stamp()
            if pod["status"]["phase"] == "Running":
                self.crash("KeyboardInterrupt", rank=rank, code=143)
            self.cluster.delete(PODS, pod)
            self.cluster.logs.pop(pod["metadata"]["name"], None)
        self.pods = []

    def delete(self):
        self.cluster.delete(self.path, self.body)
        self.remove_pods()


class JobSet(Job):
    path, header = JOB_SETS, {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet"}

    def spec(self, template):
        job = {"spec": {"parallelism": len(self.nodes), "completions": len(self.nodes), "template": template}}
        return {"replicatedJobs": [{"name": "ranks", "template": job}], "failurePolicy": {"maxRestarts": 3}}

    def pod_metadata(self, rank):
        labels = {"jobset.sigs.k8s.io/jobset-name": self.name, "jobset.sigs.k8s.io/replicatedjob-name": "ranks"}
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": f"{self.name}-ranks-0", "uid": "child"}
        return {"name": f"{self.name}-ranks-0-{rank}", "labels": labels, "ownerReferences": [owner]}
