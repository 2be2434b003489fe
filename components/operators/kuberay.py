"""KubeRay, for RayJob and RayCluster. As in upstream's default install, it has no webhooks."""

from seatrial import artifacts, products
from seatrial.components.access import GROUP as RBAC
from seatrial.components.access import MANAGE, READ, PolicyRule
from seatrial.components.controller import ControllerSpec, Health, Process
from seatrial.components.manifests import Manifest
from seatrial.components.pods import selector
from seatrial.kube import DEPLOYMENTS, NETWORK_POLICIES, Kube, Object
from seatrial.kube.objects import is_called
from seatrial.settings import Settings

KINDS = ("rayclusters", "rayjobs", "rayservices")
HEALTH_PORT = 8082
POLICY = "seatrial-kuberay"


def spec(settings: Settings) -> ControllerSpec:
    command = ["/manager", f"--health-probe-bind-address=:{HEALTH_PORT}"]
    return ControllerSpec(
        name=products.kuberay.DEPLOYMENT,
        namespace=products.kuberay.PRODUCT.namespace,
        image=products.kuberay.IMAGE,
        processes=[Process("manager", command, Health(port=HEALTH_PORT))],
        crds=artifacts.crds(settings, "kuberay"),
        rules=[
            PolicyRule("ray.io", " ".join(KINDS), MANAGE),
            PolicyRule("ray.io", " ".join(f"{kind}/finalizers" for kind in KINDS), "update"),
            PolicyRule("ray.io", " ".join(f"{kind}/status" for kind in KINDS), "get patch update"),
            PolicyRule("", "pods", f"{MANAGE} deletecollection"),
            PolicyRule("", "persistentvolumeclaims pods/status services", MANAGE),
            PolicyRule("", "pods/proxy pods/resize services/status", "get patch update"),
            PolicyRule("", "services/proxy", "create get patch update"),
            PolicyRule("", "secrets", f"create delete update {READ}"),
            PolicyRule("batch", "jobs", MANAGE),
            PolicyRule("discovery.k8s.io", "endpointslices", READ),
            *(PolicyRule(group, "events", "create patch") for group in ("", "events.k8s.io")),
            PolicyRule("networking.k8s.io", "ingressclasses", READ),
            PolicyRule("networking.k8s.io", "ingresses", MANAGE),
            # Ray's autoscaler runs in the head's pod, with an account and a role that the operator makes.
            PolicyRule("", "serviceaccounts", f"create delete {READ}"),
            PolicyRule(RBAC, "rolebindings roles", f"create delete update {READ}"),
        ],
        local_rules=[PolicyRule("coordination.k8s.io", "leases", "create get list update")],
    )


def operator_pods(kube: Kube, settings: Settings) -> list[Object]:
    """As the peers of a NetworkPolicy. Each names a namespace, since anyone can label a pod."""
    part, product = settings.operators.kuberay, products.kuberay.PRODUCT
    if not part.present:
        return []
    if part.installed:
        return [_peer(product.namespace, {"matchLabels": selector(products.kuberay.DEPLOYMENT)})]
    found = (each for each in kube.items(DEPLOYMENTS) if is_called(each, product.workload_pattern))
    # A team's own copy of the operator gets no way in to another team.
    trusted = (each for each in found if each["metadata"]["namespace"] not in settings.teams)
    return [_peer(each["metadata"]["namespace"], each["spec"]["selector"]) for each in trusted]


def _peer(namespace: str, pods: Object) -> Object:
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}, "podSelector": pods}


def openings(team: str, peers: list[Object]) -> list[Manifest]:
    """For an isolated team. The operator asks each head's dashboard how its job stands."""
    if not peers:  # a rule with no peer would let everyone in
        return []
    policy = {
        "podSelector": {"matchLabels": {"ray.io/node-type": "head"}},
        "policyTypes": ["Ingress"],
        "ingress": [{"from": peers, "ports": [{"port": products.kuberay.DASHBOARD_PORT, "protocol": "TCP"}]}],
    }
    return [Manifest(NETWORK_POLICIES, POLICY, team, {"spec": policy})]
