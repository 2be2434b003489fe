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
    sha256: str | None  # None where we have never had the file


FLANNEL_VERSION = "v0.28.4"
DEVICE_PLUGIN_VERSION = "v0.20.2"
TRAINING_OPERATOR_VERSION = "v1.9.4"
TRAINER_VERSION = "v2.4.0"
JOBSET_VERSION = "v0.13.0"
MPI_OPERATOR_VERSION = "v0.8.2"
ADAPTDL_VERSION = "0.2.11"
REGISTRY_VERSION = "3.1.1"
PYTHON_VERSION = "3.13"
TORCH_VERSION = "2.13"

FLANNEL = Image("flannel", "ghcr.io/flannel-io/flannel", FLANNEL_VERSION)
FLANNEL_CNI = Image("flannel-cni-plugin", "ghcr.io/flannel-io/flannel-cni-plugin", "v1.9.1-flannel1")
DEVICE_PLUGIN = Image("k8s-device-plugin", "nvcr.io/nvidia/k8s-device-plugin", DEVICE_PLUGIN_VERSION)
# Upstream tags this image by commit; this is the one that the release's manifests name.
TRAINING_OPERATOR = Image("training-operator", "ghcr.io/kubeflow/training-v1/training-operator", "v1-93c5489")
# Training Operator adds it to the launcher of an MPIJob, and knows it by no other tag.
KUBECTL_DELIVERY = Image("kubectl-delivery", "ghcr.io/kubeflow/training-v1/kubectl-delivery", "latest")
TRAINER = Image("trainer-controller-manager", "ghcr.io/kubeflow/trainer/trainer-controller-manager", TRAINER_VERSION)
JOBSET = Image("jobset", "registry.k8s.io/jobset/jobset", JOBSET_VERSION)
MPI_OPERATOR = Image("mpi-operator", "docker.io/mpioperator/mpi-operator", MPI_OPERATOR_VERSION.removeprefix("v"))
ADAPTDL = Image("adaptdl-sched", "docker.io/petuum/adaptdl-sched", ADAPTDL_VERSION)
REGISTRY = Image("registry", "docker.io/library/registry", REGISTRY_VERSION)
# Runs the probes, the guard, and the init container that Training Operator adds to PyTorch workers.
PYTHON = Image("python", "docker.io/library/python", f"{PYTHON_VERSION}-slim")
TORCH = Image("torch", "docker.io/pytorch/pytorch", f"{TORCH_VERSION}.0-cuda13.0-cudnn9-runtime")


def _on_github(repository: str, tag: str, path: str, sha256: str | None) -> File:
    name = f"{repository.partition('/')[2]}-{tag}/{path.rpartition('/')[2]}"
    return File(name, f"https://raw.githubusercontent.com/{repository}/{tag}/{path}", sha256)


TRAINING_OPERATOR_CRDS = {
    plural: _on_github(
        "kubeflow/trainer", TRAINING_OPERATOR_VERSION, f"manifests/base/crds/kubeflow.org_{plural}.yaml", sha256
    )
    for plural, sha256 in {
        "jaxjobs": "f976e7550e66a0e8e771baa6f43851b5ba9e532917cb63e2af003dc2c40804fd",
        "mpijobs": "4657bf247b1eb2ba3bafc2f46eb09925db4a9889591662f4e1cca5cc01288e39",
        "paddlejobs": "084d0d3e427f309c9b9e91322f6f02786648ccc0b8eadedc3d5ece46ef5a55ce",
        "pytorchjobs": "8b8a8a719cc94173169290251e817f7ac2bb425c20b6c2fa813397bcf4e932ed",
        "tfjobs": "6028ab677922ee558d279c9cc2028500372875eec327ed6819fc4dc2796cda9e",
        "xgboostjobs": "b5dfbe6e93ed51e71f5b93ba89a279086e2f2d396f0fed2686a0fbe3e535a7a6",
    }.items()
}
# The addresses of Trainer's and JobSet's files are inferred from earlier releases.
TRAINER_CRDS = [
    _on_github("kubeflow/trainer", TRAINER_VERSION, f"manifests/base/crds/trainer.kubeflow.org_{plural}.yaml", None)
    for plural in ("clustertrainingruntimes", "optimizationjobs", "trainingruntimes", "trainjobs")
]
JOBSET_CRD = _on_github(
    "kubernetes-sigs/jobset", JOBSET_VERSION, "config/components/crd/bases/jobset.x-k8s.io_jobsets.yaml", None
)
MPI_OPERATOR_CRD = _on_github(
    "kubeflow/mpi-operator",
    MPI_OPERATOR_VERSION,
    "manifests/base/kubeflow.org_mpijobs.yaml",
    "78b0131f931fcc8d99f6ce0407281f41b62527e443ec691d26d9634b390ad3bb",
)
# It lies among a chart's templates, and has no template code in it.
ADAPTDL_CRD = _on_github(
    "petuum/adaptdl",
    f"v{ADAPTDL_VERSION}",
    "helm/adaptdl-sched/templates/adaptdl-crd.yaml",
    "0d5203e749264ea944ecafb29e7a7a6678fe4e897647ed61284e141b99c3881b",
)
