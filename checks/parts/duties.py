"""What each kind of part does for the cluster, and how its workload is recognised."""

from dataclasses import dataclass

from seatrial import cnis, products
from seatrial.checks.engine.links import CLUSTER, DEVICE_PLUGIN, DNS_SERVER, POD_NETWORK, Link, Loss
from seatrial.checks.operator.discovery import CONTROLLER_PRODUCTS
from seatrial.names import REGISTRY


@dataclass(frozen=True, kw_only=True)
class Duty:
    title: str
    pattern: str = ""  # as a product's workload_pattern; empty if the part is found in another way
    gives: tuple[Link, ...] = ()  # while any of its pods works
    gives_node: tuple[Loss, ...] = ()  # to the node of each pod
    needs_node: tuple[Loss, ...] = ()  # from another part's pod there
    is_quiet: bool = False  # its failure matters only if something is seen to suffer

    @property
    def logs_tell(self) -> bool:
        """The pod network's agent and the GPUs' log errors whenever their node has a fault."""
        return not {Loss.TRAFFIC, Loss.DEVICES}.intersection(self.gives_node)


def _operator(name: str) -> Duty:
    product, subject = CONTROLLER_PRODUCTS[name], f"operator/{name}"
    gives = (Link(Loss.CONTROLLER, subject), Link(Loss.SERVER, subject))
    return Duty(title=product.title, pattern=product.workload_pattern, gives=gives)


def _scheduling(name: str) -> tuple[Link, ...]:
    return Link(Loss.SCHEDULING, f"scheduler/{name}"), Link(Loss.SERVER, f"scheduler/{name}")


BACKEND, PROVISIONER, MOUNTER = "backend", "provisioner", "mounter"
TOOLKIT, VALIDATOR = "gpu-toolkit", "gpu-validator"
# By role; the first that fits counts. A finding that knows why a part cannot run takes its role's PREREQUISITES.
DUTIES = {
    **{f"operator/{name}": _operator(name) for name in CONTROLLER_PRODUCTS},
    "operator/volcano": Duty(
        title="Volcano's controller",
        pattern=r"^vc-controller-manager$|^volcano-controllers$",
        gives=(Link(Loss.CONTROLLER, "operator/volcano"),),
    ),
    "volcano-scheduler": Duty(
        title="Volcano's scheduler", pattern=r"^(vc|volcano)-scheduler$", gives=_scheduling("volcano")
    ),
    "node-dns": Duty(
        title="The node-local DNS cache", pattern=r"^node-?local-?dns$|^k8s-dns-node-cache$", gives_node=(Loss.NAMES,)
    ),
    DNS_SERVER: Duty(
        title="The DNS server",
        pattern=r"^(rke2-coredns-rke2-)?coredns$|^kube-dns$|^dns-default$",
        gives=(Link(Loss.NAMES, CLUSTER), Link(Loss.SERVER, DNS_SERVER)),
    ),
    POD_NETWORK: Duty(
        title="The pod network's agent", pattern=cnis.DAEMON_PATTERN, gives_node=(Loss.POD_ADDRESSES, Loss.TRAFFIC)
    ),
    "kube-proxy": Duty(title="kube-proxy", pattern=r"^kube-proxy", gives_node=(Loss.SERVICES,)),
    "gpu-driver": Duty(
        title="NVIDIA's driver",
        pattern=r"^nvidia-driver-(daemonset|installer)",
        gives=(Link(Loss.PREREQUISITES, TOOLKIT),),
        gives_node=(Loss.DEVICES, Loss.DRIVER),
    ),
    TOOLKIT: Duty(
        title="NVIDIA's container toolkit", pattern=r"^nvidia-container-toolkit", gives_node=(Loss.DEVICES, Loss.DRIVER)
    ),
    DEVICE_PLUGIN: Duty(
        title=products.device_plugin.PRODUCT.title,
        pattern=r"^(?!.*mps-control).*(nvidia|gpu).*device-plugin",
        gives=(Link(Loss.PREREQUISITES, VALIDATOR),),
        gives_node=(Loss.DEVICES,),
        needs_node=(Loss.DRIVER,),
    ),
    VALIDATOR: Duty(
        title="GPU Operator's validator",
        pattern=r"^nvidia-operator-validator$",
        gives_node=(Loss.DEVICES,),
        needs_node=(Loss.DRIVER,),
    ),
    "gpu-operator": Duty(
        title=products.gpu_operator.PRODUCT.title,
        pattern=products.gpu_operator.PRODUCT.workload_pattern,
        gives=(Link(Loss.SERVER, DEVICE_PLUGIN),),
    ),
    "registry": Duty(
        title="The registry",
        pattern=products.zot.PRODUCT.workload_pattern,
        gives=(Link(Loss.SERVER, f"deployment/{REGISTRY}"),),
    ),
    "istiod": Duty(title="istiod", pattern=products.istio.PRODUCT.workload_pattern),
    "konnectivity": Duty(
        title="Konnectivity", pattern=r"^konnectivity-agent$", gives=(Link(Loss.KUBELET_ACCESS, CLUSTER),)
    ),
    PROVISIONER: Duty(title="The storage provisioner"),
    MOUNTER: Duty(title="The storage driver", gives_node=(Loss.VOLUMES,)),
    BACKEND: Duty(title="The server of a webhook or an API", is_quiet=True),
    # Static pods, by their label `component`.
    "kube-scheduler": Duty(title="kube-scheduler", gives=_scheduling("default-scheduler")),
    **{
        name: Duty(title=name, gives=(Link(Loss.SERVER, f"control-plane/{name}"),))
        for name in ("kube-controller-manager", "kube-apiserver", "etcd")
    },
}
