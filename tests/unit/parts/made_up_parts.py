"""A made-up cluster with an operator and its webhook in kube-system, to which a test adds parts and faults."""

import seatrial as product
from tests.unit.job_cluster import NAMESPACE, stamp, stamped

HOME = "kube-system"
OPERATOR = "training-operator"
ACCOUNT = f"system:serviceaccount:{HOME}:{OPERATOR}"
PATHS = {
    "deployments": "/apis/apps/v1",
    "daemonsets": "/apis/apps/v1",
    "statefulsets": "/apis/apps/v1",
    "storageclasses": "/apis/storage.k8s.io/v1",
    "apiservices": "/apis/apiregistration.k8s.io/v1",
    "leases": "/apis/coordination.k8s.io/v1",
    "endpointslices": "/apis/discovery.k8s.io/v1",
    "mutatingwebhookconfigurations": "/apis/admissionregistration.k8s.io/v1",
    "validatingwebhookconfigurations": "/apis/admissionregistration.k8s.io/v1",
    "networkpolicies": "/apis/networking.k8s.io/v1",
    "servicecidrs": "/apis/networking.k8s.io/v1",
    "serviceaccounts": "/api/v1",
}


def metadata(name, ago=9000, **more):
    return {"name": name, "namespace": HOME, "uid": f"{name}-uid", "creationTimestamp": stamp(ago), **more}


class Platform:
    def __init__(self, cluster):
        self.cluster = cluster
        cluster.lists |= {f"{group}/{plural}": [] for plural, group in PATHS.items()}
        cluster.lists["/api/v1/namespaces"].append({"metadata": {"name": HOME}})
        review = {"kind": "SubjectAccessReview", "metadata": {"name": ""}}
        cluster.lists["/apis/authorization.k8s.io/v1/subjectaccessreviews"] = [review]
        cluster.posts["subjectaccessreviews"] = {"status": {"allowed": False}}
        api = {"metadata": {"name": "kubernetes"}, "spec": {"clusterIP": "10.96.0.1"}}
        cluster.lists["/api/v1/namespaces/default/services"] = [api]
        cluster.lists["/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"] = [
            {
                "metadata": {"labels": {"kubernetes.io/service-name": "kubernetes"}},
                "ports": [{"port": 6443}],
                "endpoints": [{"addresses": ["192.0.2.1"]}],
            }
        ]
        for node in self["nodes"]:
            node["status"]["addresses"] = [{"type": "InternalIP", "address": "192.0.2.9"}]
        cluster.submit()
        self.operator, (self.pod,) = self.add(OPERATOR)
        self.container = self.operator["spec"]["template"]["spec"]["containers"][0]

    def __getitem__(self, plural):
        return self.cluster.lists[f"{PATHS.get(plural, '/api/v1')}/{plural}"]

    def add(self, name, kind="deployments", nodes="a", image=None):
        labels = {"app": name}
        container = {"name": "main", "image": image or name, "resources": {"limits": {"memory": "10Mi"}}}
        spec = {"containers": [container], "serviceAccountName": name, "schedulerName": "default-scheduler"}
        workload = {"metadata": metadata(name), "status": {}}
        workload["spec"] = {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": spec},
        }
        if kind == "daemonsets":
            workload["status"] = {"desiredNumberScheduled": len(nodes), "numberReady": len(nodes)}
            owner = {"kind": "DaemonSet", "name": name, "uid": f"{name}-uid"}
        else:
            workload["spec"]["replicas"] = workload["status"]["readyReplicas"] = len(nodes)
            owner = {"kind": "ReplicaSet", "name": f"{name}-6b64c9d49b", "uid": "replicas"}
        pods = []
        for node in nodes:
            own = metadata(f"{owner['name']}-{node}7k2p", 900, labels=labels, ownerReferences=[owner])
            status = {"phase": "Running", "podIP": "10.244.1.5", "conditions": [{"type": "Ready", "status": "True"}]}
            status["containerStatuses"] = [{"name": "main", "state": {"running": {"startedAt": stamp(800)}}}]
            pods.append({"metadata": own, "spec": spec | {"nodeName": node}, "status": status})
            self.cluster.logs[own["name"]] = ""
        self[kind].append(workload)
        self["pods"].extend(pods)
        return workload, pods

    def unready(self, pod, phase="Running", ago=200, **container):
        pod["status"]["phase"] = phase
        pod["status"]["conditions"] = [{"type": "Ready", "status": "False", "lastTransitionTime": stamp(ago)}]
        pod["status"]["containerStatuses"][0] |= container
        for workload in (*self["deployments"], *self["daemonsets"]):
            if workload["metadata"]["name"] == pod["metadata"]["labels"]["app"]:
                workload["status"]["numberReady" if "numberReady" in workload["status"] else "readyReplicas"] -= 1

    def crash(self, pod, *lines, code=1, reason="Error"):
        ending = {"exitCode": code, "reason": reason, "startedAt": stamp(2), "finishedAt": stamp(0)}
        waiting = {"waiting": {"reason": "CrashLoopBackOff"}}
        self.unready(pod, state=waiting, lastState={"terminated": ending}, restartCount=4)
        self.log(pod, *lines)

    def log(self, pod, *lines):
        self.cluster.logs[pod["metadata"]["name"]] = stamped(lines)

    def event(self, about, reason, message, kind="Pod", type="Warning"):
        involved = {"kind": kind, "name": about, "namespace": HOME, "uid": f"{about}-uid"}
        event = {"metadata": metadata("event", 5), "involvedObject": involved, "type": type}
        self["events"].append(event | {"reason": reason, "message": message})

    def webhook(self, *, selects=OPERATOR, target=9443, endpoints=()):
        spec = {"type": "ClusterIP", "selector": {"app": selects}, "ports": [{"port": 443, "targetPort": target}]}
        self["services"].append({"metadata": metadata(OPERATOR), "spec": spec})
        labels = {"kubernetes.io/service-name": OPERATOR}
        ready = [{"addresses": [address], "nodeName": "a"} for address in endpoints]
        self["endpointslices"].append({"metadata": metadata("slice", labels=labels), "endpoints": ready})
        rule = {"operations": ["CREATE"], "apiGroups": ["*"], "resources": ["*"]}
        client = {"service": {"name": OPERATOR, "namespace": HOME}}
        entry = {"name": "validator.example.org", "rules": [rule], "clientConfig": client}
        self["validatingwebhookconfigurations"].append({"metadata": {"name": "validator"}, "webhooks": [entry]})

    def policy(self, direction, *rules):
        spec = {"podSelector": {}, "policyTypes": [direction.title()], direction: list(rules)}
        self["networkpolicies"].append({"metadata": metadata("deny"), "spec": spec})

    def lease(self, holder, *, ago=1, seconds=15):
        spec = {"holderIdentity": f"{holder}_1f", "renewTime": stamp(ago), "leaseDurationSeconds": seconds}
        self["leases"].append({"metadata": metadata("leader"), "spec": spec})

    def check(self, only, *, read_only=True):
        return product.check(kubeconfig=self.cluster.kubeconfig, namespace=NAMESPACE, only=[only], read_only=read_only)
