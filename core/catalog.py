"""Every upstream version, image, file and checksum, once."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Image:
    name: str  # in a mirror
    repository: str
    tag: str

    def reference(self, mirror: str | None = None) -> str:
        return f"{mirror}/{self.name}:{self.tag}" if mirror else f"{self.repository}:{self.tag}"


@dataclass(frozen=True)
class File:
    name: str  # in a mirror folder
    url: str
    sha256: str


FLANNEL_VERSION = "v0.28.4"
DEVICE_PLUGIN_VERSION = "v0.20.2"
TRAINING_OPERATOR_VERSION = "v1.9.4"
PYTHON_VERSION = "3.13"
TORCH_VERSION = "2.13"

FLANNEL = Image("flannel", "ghcr.io/flannel-io/flannel", FLANNEL_VERSION)
FLANNEL_CNI = Image("flannel-cni-plugin", "ghcr.io/flannel-io/flannel-cni-plugin", "v1.9.1-flannel1")
DEVICE_PLUGIN = Image("k8s-device-plugin", "nvcr.io/nvidia/k8s-device-plugin", DEVICE_PLUGIN_VERSION)
# Upstream tags this image by commit; this is the one that the release's manifests name.
TRAINING_OPERATOR = Image("training-operator", "ghcr.io/kubeflow/training-v1/training-operator", "v1-93c5489")
# Runs the probes, and the init container that Training Operator adds to PyTorch workers.
PYTHON = Image("python", "docker.io/library/python", f"{PYTHON_VERSION}-slim")
TORCH = Image("torch", "docker.io/pytorch/pytorch", f"{TORCH_VERSION}.0-cuda13.0-cudnn9-runtime")

_GITHUB = "https://raw.githubusercontent.com"

TRAINING_OPERATOR_CRDS = {
    plural: File(
        f"training-operator-{TRAINING_OPERATOR_VERSION}/kubeflow.org_{plural}.yaml",
        f"{_GITHUB}/kubeflow/trainer/{TRAINING_OPERATOR_VERSION}/manifests/base/crds/kubeflow.org_{plural}.yaml",
        sha256,
    )
    for plural, sha256 in {
        "jaxjobs": "f976e7550e66a0e8e771baa6f43851b5ba9e532917cb63e2af003dc2c40804fd",
        "paddlejobs": "084d0d3e427f309c9b9e91322f6f02786648ccc0b8eadedc3d5ece46ef5a55ce",
        "pytorchjobs": "8b8a8a719cc94173169290251e817f7ac2bb425c20b6c2fa813397bcf4e932ed",
        "tfjobs": "6028ab677922ee558d279c9cc2028500372875eec327ed6819fc4dc2796cda9e",
        "xgboostjobs": "b5dfbe6e93ed51e71f5b93ba89a279086e2f2d396f0fed2686a0fbe3e535a7a6",
    }.items()
}
