"""Kubeflow's Training Operator v1: PyTorchJob and the kinds like it."""

from seatrial.products.product import Product, image, on_github

VERSION = "v1.9.4"
# Upstream tags this image by commit; this is the one that the release's manifests name.
IMAGE = image("ghcr.io/kubeflow/training-v1/training-operator", "v1-93c5489")
# The operator adds it to the launcher of an MPIJob, and knows it by no other tag.
KUBECTL_DELIVERY_IMAGE = image("ghcr.io/kubeflow/training-v1/kubectl-delivery", "latest")
SCOPE_VARIABLE = "KUBEFLOW_NAMESPACE"  # does what --namespace does; MPI Operator reads it too
CRDS = {
    plural: on_github("kubeflow/trainer", VERSION, f"manifests/base/crds/kubeflow.org_{plural}.yaml", sha256)
    for plural, sha256 in {
        "jaxjobs": "f976e7550e66a0e8e771baa6f43851b5ba9e532917cb63e2af003dc2c40804fd",
        "mpijobs": "4657bf247b1eb2ba3bafc2f46eb09925db4a9889591662f4e1cca5cc01288e39",
        "paddlejobs": "084d0d3e427f309c9b9e91322f6f02786648ccc0b8eadedc3d5ece46ef5a55ce",
        "pytorchjobs": "8b8a8a719cc94173169290251e817f7ac2bb425c20b6c2fa813397bcf4e932ed",
        "tfjobs": "6028ab677922ee558d279c9cc2028500372875eec327ed6819fc4dc2796cda9e",
        "xgboostjobs": "b5dfbe6e93ed51e71f5b93ba89a279086e2f2d396f0fed2686a0fbe3e535a7a6",
    }.items()
}
INIT_CONTAINER = "init-pytorch"  # which it adds to the workers of a PyTorchJob
# Half an hour, since the master may be pulling a large image.
# The operator reads this as an HTML template, and would escape a "less than" sign.
WAIT_FOR_MASTER = """\
import socket, sys, time
print("waiting for", sys.argv[1], flush=True)
deadline = time.monotonic() + 1800
while deadline > time.monotonic():
    try:
        socket.getaddrinfo(sys.argv[1], None)
        sys.exit()
    except OSError:
        time.sleep(0.5)
sys.exit(sys.argv[1] + " did not resolve")
"""

PRODUCT = Product(
    title="Training Operator",
    namespace="kubeflow",
    workload_pattern=r"training-operator$",
    images=[IMAGE],
    crds=list(CRDS.values()),
    takes_namespace_scope=True,
)
