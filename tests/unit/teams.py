"""Teams' namespaces on the made-up API server, set up as the installer does it."""

from seatrial.checks.harness.run import open_run
from seatrial.kube import DEPLOYMENTS, LIMIT_RANGES, NETWORK_POLICIES, QUOTAS, SERVICE_ACCOUNTS
from seatrial.settings import Settings

NAME_LABEL = "kubernetes.io/metadata.name"


class Teams:
    def __init__(self, cluster, *names):
        self.cluster, self.names = cluster, list(names)
        self.settings = Settings.model_validate({"teams": {name: {} for name in self.names}})
        self.namespaces = {}
        for index, name in enumerate(self.names):
            labels = {NAME_LABEL: name, "team": name, "pod-security.kubernetes.io/enforce": "baseline"}
            self.namespaces[name] = {"metadata": {"name": name, "labels": labels, "annotations": {"owner": str(index)}}}
            own_pods = {"namespaceSelector": {"matchLabels": {NAME_LABEL: name}}}
            policy = {"podSelector": {}, "policyTypes": ["Ingress"], "ingress": [{"from": [own_pods]}]}
            self.add(name, NETWORK_POLICIES, "own", spec=policy)
            self.add(name, QUOTAS, "own", spec={"hard": {"requests.cpu": 8 + index, "requests.nvidia.com/gpu": index}})
            self.limit(name, defaultRequest={"cpu": "10m"})
        cluster.lists["/api/v1/namespaces"] = list(self.namespaces.values())
        cluster.lists[DEPLOYMENTS.path()] = []

    def add(self, namespace, resource, name, **fields):
        body = {"metadata": {"name": name, "namespace": namespace}, **fields}
        self.cluster.lists.setdefault(resource.path(namespace), []).append(body)
        self.cluster.lists.setdefault(resource.path(), [])  # so that the kind is served

    def remove(self, namespace):
        self.cluster.lists["/api/v1/namespaces"].remove(self.namespaces[namespace])
        self.cluster.lists = {path: own for path, own in self.cluster.lists.items() if f"/{namespace}/" not in path}

    def annotate(self, namespace, key, value):
        self.namespaces[namespace]["metadata"]["annotations"][key] = value

    def label(self, namespace, key, value):
        self.namespaces[namespace]["metadata"]["labels"][key] = value

    def limit(self, namespace, **fields):
        self.add(namespace, LIMIT_RANGES, "defaults", spec={"limits": [{"type": "Container", **fields}]})

    def give_pull_secret(self, namespace):
        self.add(namespace, SERVICE_ACCOUNTS, "default", imagePullSecrets=[{"name": "old-login"}])

    def select(self, resource, labels):
        webhook = {"name": "pools.example.org", "namespaceSelector": {"matchLabels": labels}}
        self.add(None, resource, "pools", webhooks=[webhook])

    def run(self):
        return open_run(self.cluster.kubeconfig, settings=self.settings)
