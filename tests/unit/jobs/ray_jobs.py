"""A sound RayJob for the made-up API server, with the pods that KubeRay gives it, and ways to break it."""

import copy
from pathlib import Path

from tests.unit.job_cluster import NAMESPACE, stamp
from tests.unit.jobs.any_kind import GOOD, add, add_event

LOGS = Path(__file__).parent / "ray_logs"
WAITS_FOR_GCS = ["0 seconds elapsed: Waiting for GCS to be ready.", "19 seconds elapsed: Waiting for GCS to be ready."]
WAITS_FOR_DASHBOARD = ["Waiting for Ray Dashboard GCS to become healthy at http://tune-head-svc:8265 ..."] * 9


def recorded(name):
    return (LOGS / name).read_text().splitlines()


def group(**fields):
    container = {"name": "ray", "image": "ray:a", "resources": {"limits": {"cpu": "2", "memory": "4Gi"}}}
    return {"rayStartParams": {}, "template": {"spec": {"containers": [container]}}, **fields}


def cluster_spec():
    workers = group(groupName="small", replicas=1, minReplicas=1, maxReplicas=1)
    return {"headGroupSpec": group(), "workerGroupSpecs": [workers]}


class RayJob:
    """Every container has run for `seconds`."""

    def __init__(self, cluster, seconds=200):
        self.cluster, self.seconds = cluster, seconds
        status = {"rayClusterName": "tune-x", "jobDeploymentStatus": "Running", "jobStatus": "RUNNING"}
        self.body = add(cluster, "ray.io/v1 RayJob", "tune", {"rayClusterSpec": cluster_spec()}, age=900, **status)
        self.spec, self.status = self.body["spec"], self.body["status"]
        self.head_group = self.spec["rayClusterSpec"]["headGroupSpec"]
        (self.workers,) = self.spec["rayClusterSpec"]["workerGroupSpecs"]
        owner = add(cluster, "ray.io/v1 RayCluster", "tune-x", cluster_spec(), owner=self.body, age=900)
        labels = {"ray.io/cluster": "tune-x", "ray.io/node-type": "head"}
        self.head = self._pod("tune-x-head", "ray", owner, labels, recorded("head.log"))
        labels = labels | {"ray.io/node-type": "worker", "ray.io/group": "small"}
        self.worker = self._pod("tune-x-small-worker", "ray", owner, labels, ["Ray runtime started."])
        owner = add(cluster, "batch/v1 Job", "tune", {"template": group()["template"]}, owner=self.body)
        self.submitter = self._pod("tune-abcde", "ray-job-submitter", owner, {"job-name": "tune"}, [])
        self.logs(self.submitter, GOOD, ago=0)

    def _pod(self, name, container, owner, labels, log):
        spec = copy.deepcopy(group()["template"]["spec"]) | {"nodeName": "a", "schedulerName": "default-scheduler"}
        spec["containers"][0]["name"] = container
        status = {"phase": "Running", "podIP": f"127.0.0.{len(self.cluster.lists['/api/v1/pods']) + 3}"}
        status["containerStatuses"] = [{"name": container, "state": {"running": {"startedAt": stamp(self.seconds)}}}]
        status["conditions"] = [{"type": "Ready", "status": "True"}]
        pod = add(self.cluster, "v1 Pod", name, spec, owner=owner, labels=labels, age=self.seconds + 5, **status)
        self.logs(pod, log)
        return pod

    def logs(self, pod, lines, ago=None):
        ago = self.seconds - 5 if ago is None else ago
        dated = (f"{stamp(ago + (len(lines) - at) / 1000)} {line}\n" for at, line in enumerate(lines))
        self.cluster.logs[pod["metadata"]["name"]] = "".join(dated)

    def remove(self, *pods):
        for pod in pods:
            self.cluster.lists["/api/v1/pods"].remove(pod)

    def initializing(self):
        self.remove(self.submitter)
        self.status.update(jobDeploymentStatus="Initializing", jobStatus="")

    def unready(self, pod, probe=""):
        pod["status"]["conditions"] = [{"type": "Ready", "status": "False", "reason": "ContainersNotReady"}]
        if probe:
            add_event(self.cluster, pod, f"Readiness probe failed: {probe}", reason="Unhealthy")

    def worker_in_init(self, log=WAITS_FOR_GCS):
        self.initializing()
        self.unready(self.worker)
        status = self.worker["status"]
        self.worker["spec"]["initContainers"] = [{"name": "wait-gcs-ready", "image": "ray:a"}]
        status["initContainerStatuses"] = [status["containerStatuses"][0] | {"name": "wait-gcs-ready"}]
        status["containerStatuses"][0]["state"] = {"waiting": {"reason": "PodInitializing"}}
        status["phase"] = "Pending"
        self.logs(self.worker, log, ago=2)

    def head_unready(self, probe, log=None):
        self.worker_in_init()
        self.unready(self.head, probe)
        if log is not None:
            self.logs(self.head, log)

    def submits_from_sidecar(self):
        self.remove(self.submitter)
        self.spec["submissionMode"] = "SidecarMode"
        self.head["spec"]["containers"] += self.submitter["spec"]["containers"]
        self.head["status"]["containerStatuses"] += self.submitter["status"]["containerStatuses"]

    def submitter_waits(self):
        self.status["jobStatus"] = ""
        self.logs(self.submitter, WAITS_FOR_DASHBOARD, ago=1)

    def exits(self, pod, code, log):
        """The submitter stays ended, and a head or a worker waits to be restarted."""
        ending = {"exitCode": code, "reason": "Error", "startedAt": stamp(30), "finishedAt": stamp(10)}
        status = pod["status"]["containerStatuses"][0]
        if pod is self.submitter:
            pod["status"]["phase"], status["state"] = "Failed" if code else "Succeeded", {"terminated": ending}
        else:
            status |= {"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": ending}}
        self.unready(pod)
        self.logs(pod, log, ago=11)

    def fails(self, message, reason="AppFailed", job_status="FAILED"):
        self.status.update(jobDeploymentStatus="Failed", jobStatus=job_status, reason=reason, message=message)

    def program_fails(self, name):
        log = recorded(f"{name}.log")
        self.exits(self.submitter, 0, log)
        self.fails("\n".join(log).partition("Status message: ")[2])

    def deny(self, *, direction, selected=(), allowed_ports=()):
        rules = [{"ports": [{"port": port} for port in allowed_ports]}] if allowed_ports else []
        spec = {"podSelector": {"matchLabels": dict(selected)}, "policyTypes": [direction.title()], direction: rules}
        policy = {"metadata": {"name": "closed", "namespace": NAMESPACE}, "spec": spec}
        self.cluster.lists["/apis/networking.k8s.io/v1/networkpolicies"].append(policy)
