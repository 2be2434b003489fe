"""CoreDNS, under the names that kubeadm gives it. Its pods wait until there is a pod network."""

from seatrial.kube import Object
from seatrial.lab.addons import deployment, grant
from seatrial.lab.build.images import COREDNS
from seatrial.lab.plan import Plan

NAMESPACE = "kube-system"
NAME = "coredns"
REPLICAS = 2
LABELS = {"k8s-app": "kube-dns"}


def objects(plan: Plan) -> list[Object]:
    metadata = {"name": NAME, "namespace": NAMESPACE, "labels": LABELS}
    # The lab is sealed, so a name outside the cluster does not exist.
    corefile = (
        f"{plan.domain} in-addr.arpa ip6.arpa {{\n  errors\n  ready\n  kubernetes\n}}\n"
        ". {\n  template ANY ANY {\n    rcode NXDOMAIN\n  }\n}\n"
    )
    pod = {
        "serviceAccountName": NAME,
        "dnsPolicy": "Default",
        "priorityClassName": "system-cluster-critical",
        "containers": [
            {
                "name": NAME,
                "image": COREDNS.reference(),
                "args": ["-conf", "/etc/coredns/Corefile"],
                "resources": {"requests": {"cpu": "100m"}},  # with none, a busy machine starves it
                "volumeMounts": [{"name": "config", "mountPath": "/etc/coredns"}],
                "readinessProbe": {
                    "httpGet": {"path": "/ready", "port": 8181},
                    "periodSeconds": 1,
                    "timeoutSeconds": 5,
                },
            }
        ],
        "volumes": [{"name": "config", "configMap": {"name": NAME}}],
    }
    account = {"kind": "ServiceAccount", "name": NAME, "namespace": NAMESPACE}
    watched = ["endpoints", "endpointslices", "namespaces", "pods", "services"]
    return [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata},
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"Corefile": corefile}},
        *grant(NAME, account, ["", "discovery.k8s.io"], watched, ["list", "watch"]),
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {**metadata, "name": "kube-dns"},
            "spec": {
                "clusterIP": plan.dns_address,
                "selector": LABELS,
                "ports": [{"name": protocol.lower(), "port": 53, "protocol": protocol} for protocol in ("UDP", "TCP")],
            },
        },
        deployment(plan, metadata, REPLICAS, pod),
    ]
