"""KubeRay, for RayJob and RayCluster. As in upstream's default install, it has no webhooks."""

from seatrial import artifacts, products
from seatrial.components.access import GROUP as RBAC
from seatrial.components.access import MANAGE, READ, PolicyRule
from seatrial.components.controller import ControllerSpec, Health, Process
from seatrial.settings import Settings

KINDS = ("rayclusters", "rayjobs", "rayservices")
HEALTH_PORT = 8082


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
