"""Pieces of the objects that the lab puts into its cluster."""

import json

from seatrial.kube import Object
from seatrial.lab.plan import Plan
from seatrial.lab.services import CONTROL_PLANE_ROLE

RBAC = "rbac.authorization.k8s.io"


def deployment(plan: Plan, metadata: Object, replicas: int, pod: Object) -> Object:
    """On the control plane, so that a fault on a worker has the same symptoms every time."""
    placement = {
        "nodeSelector": {"kubernetes.io/hostname": plan.control_plane_name},
        "tolerations": [{"key": CONTROL_PLANE_ROLE, "operator": "Exists"}],
    }
    template = {"metadata": {"labels": metadata["labels"]}, "spec": pod | placement}
    spec = {"replicas": replicas, "selector": {"matchLabels": metadata["labels"]}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}


def grant(name: str, subject: Object, groups: list[str], resources: list[str], verbs: list[str]) -> list[Object]:
    common = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name}}
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
    return [
        {**common, "kind": "ClusterRole", "rules": [{"apiGroups": groups, "resources": resources, "verbs": verbs}]},
        {**common, "kind": "ClusterRoleBinding", "roleRef": role, "subjects": [subject]},
    ]


def user(name: str) -> Object:
    return {"apiGroup": RBAC, "kind": "User", "name": name}


def base(plan: Plan) -> list[Object]:
    """The ranges, where kubeadm records them; and the rights of the network policy agent."""
    networking = {"dnsDomain": plan.domain, "podSubnet": plan.pod_range, "serviceSubnet": plan.service_range}
    watched = ["endpoints", "endpointslices", "namespaces", "networkpolicies", "nodes", "pods", "services"]
    groups = ["", "discovery.k8s.io", "networking.k8s.io"]
    return [
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "kubeadm-config", "namespace": "kube-system"},
            "data": {"ClusterConfiguration": json.dumps({"networking": networking})},
        },
        *grant("kube-router", user("kube-router"), groups, watched, ["get", "list", "watch"]),
    ]
