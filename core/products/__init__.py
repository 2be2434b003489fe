"""The upstream products, a file for each: its version, images, CRDs and charts, and how it is recognised."""

from seatrial.products import (
    adaptdl,
    calico,
    device_plugin,
    flannel,
    gpu_operator,
    istio,
    jobset,
    kuberay,
    kueue,
    mpi_operator,
    nfs,
    python,
    pytorch,
    rook,
    trainer,
    training_operator,
    watcher,
    zot,
)
from seatrial.products.product import File, Image, Product

__all__ = [
    "NAMESPACES",
    "OPERATORS",
    "PROVIDERS",
    "File",
    "Image",
    "Product",
    "adaptdl",
    "calico",
    "device_plugin",
    "flannel",
    "gpu_operator",
    "istio",
    "jobset",
    "kuberay",
    "kueue",
    "mpi_operator",
    "nfs",
    "python",
    "pytorch",
    "rook",
    "trainer",
    "training_operator",
    "watcher",
    "zot",
]

# By their keys under `operators` in the settings.
OPERATORS = {
    "trainingOperator": training_operator.PRODUCT,
    "trainer": trainer.PRODUCT,
    "jobset": jobset.PRODUCT,
    "mpi": mpi_operator.PRODUCT,
    "adaptdl": adaptdl.PRODUCT,
    "kuberay": kuberay.PRODUCT,
}
# By the part that each provides, and then by its name in that part's `provider` setting.
PROVIDERS = {
    "network": {"flannel": flannel.PRODUCT, "calico": calico.PRODUCT},
    "gpu": {"device-plugin": device_plugin.PRODUCT, "gpu-operator": gpu_operator.PRODUCT},
    "mesh": {"istio": istio.PRODUCT},
    "storage": {"nfs": nfs.PRODUCT, "rook": rook.PRODUCT},
}
# The namespaces that the products run in, when we install them.
NAMESPACES = {
    *(product.namespace for product in OPERATORS.values()),
    *(product.namespace for providers in PROVIDERS.values() for product in providers.values()),
    calico.DAEMON_NAMESPACE,
    kueue.PRODUCT.namespace,
}
