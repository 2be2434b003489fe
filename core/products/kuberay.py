"""KubeRay: RayJob and RayCluster."""

from seatrial.products.product import Image, Product, image, on_github

VERSION = "v1.8.0"
IMAGE = image("quay.io/kuberay/operator", VERSION, segments=2)
# The newest release whose files we have verified. The fields that v1.8.0 added are not in them.
CRD_VERSION = "v1.7.0"
CRDS = [
    on_github("ray-project/kuberay", CRD_VERSION, f"ray-operator/config/crd/bases/ray.io_{plural}.yaml", sha256)
    for plural, sha256 in {
        "rayclusters": "c44704442eef0c6721ad40c1d66782c8bd3fdab9d3344306a5820910a679baa1",
        "rayjobs": "01a5cf3b17c1769fda44af7e82debcd98722f0c27b9ab84d084681c6649121f5",
        "rayservices": "0a8fc325e6e22b9231c1f282b309555e2ecf94227ca20a03df3d1d9a403907ab",
    }.items()
]
DEPLOYMENT = "kuberay-operator"
DASHBOARD_PORT = 8265  # of a Ray head; the operator reads a job's state there

RAY_VERSION = "2.54.0"
RAY_IMAGE = Image("ray", "docker.io/rayproject/ray", f"{RAY_VERSION}-py311-cpu")  # it runs the smoke job

PRODUCT = Product(
    title="KubeRay", namespace="kuberay-system", workload_pattern=r"kuberay-operator$", images=[IMAGE], crds=CRDS
)
