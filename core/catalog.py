"""Every upstream version, image, file and checksum, once."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Image:
    name: str  # in a mirror
    repository: str
    tag: str

    def reference(self, mirror: str | None = None) -> str:
        return f"{self.path(mirror)}:{self.tag}"

    def path(self, mirror: str | None) -> str:
        return f"{mirror}/{self.name}" if mirror else self.repository

    def folder(self, mirror: str | None) -> str:
        return self.path(mirror).rpartition("/")[0]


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
REGISTRY_VERSION = "v2.1.23"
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
REGISTRY = Image("zot-minimal", "ghcr.io/project-zot/zot-minimal", REGISTRY_VERSION)
# Runs the probes, the guard, and the init container that Training Operator adds to PyTorch workers.
PYTHON = Image("python", "docker.io/library/python", f"{PYTHON_VERSION}-slim")
TORCH = Image("torch", "docker.io/pytorch/pytorch", f"{TORCH_VERSION}.0-cuda13.0-cudnn9-runtime")
# AdaptDL's placeholder pods name it in their code, so no mirror can redirect it.
BUSYBOX = Image("busybox", "docker.io/library/busybox", "latest")


def _on_github(repository: str, tag: str, path: str, sha256: str) -> File:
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
TRAINER_CRDS = [
    _on_github("kubeflow/trainer", TRAINER_VERSION, f"manifests/base/crds/trainer.kubeflow.org_{plural}.yaml", sha256)
    for plural, sha256 in {
        "clustertrainingruntimes": "c3bca5a18b3e66a4a5f5f5c007db18b5e5fb1ccd462c9d130b2c67a536cb1a69",
        "optimizationjobs": "bd741028a9865de82b655fa3807c8793b538407bf9035de2f4e209d40d85eb5e",
        "trainingruntimes": "489476e7eb80e174f0d065bfc9182a59d4052ac1540d8717f13544133a0193b0",
        "trainjobs": "16319933f22b097aa6ada000e5a67678d2cbffb555430dcf8b71a15f63d0ae0d",
    }.items()
]
JOBSET_CRD = _on_github(
    "kubernetes-sigs/jobset",
    JOBSET_VERSION,
    "config/components/crd/bases/jobset.x-k8s.io_jobsets.yaml",
    "bb57e38d9aa66842fb317a2a8bb48c2adee2d0a84d6c6c69b36f797b4e21bd17",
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


def _image(repository: str, tag: str, steps: int = 1) -> Image:
    """A mirror keeps the last `steps` of its path."""
    return Image("/".join(repository.split("/")[-steps:]), repository, tag)


def _chart(url: str, sha256: str | None = None) -> File:
    return File(f"charts/{url.rpartition('/')[2]}", url, sha256)


# The parts that come as charts. Where images are in a table, the keys are those of the chart's values.
CALICO_VERSION = "v3.31.7"  # from 3.32, its CRDs are a chart of their own
CALICO_CHART = _chart(
    f"https://github.com/projectcalico/calico/releases/download/{CALICO_VERSION}/tigera-operator-{CALICO_VERSION}.tgz"
)
TIGERA_OPERATOR = _image("quay.io/tigera/operator", "v1.40.15", 2)
CALICO_IMAGES = [
    _image(f"quay.io/calico/{name}", CALICO_VERSION, 2) for name in ("cni", "kube-controllers", "node", "typha")
]

GPU_OPERATOR_VERSION = "v26.7.0"
GPU_OPERATOR_CHART = _chart(f"https://helm.ngc.nvidia.com/nvidia/charts/gpu-operator-{GPU_OPERATOR_VERSION}.tgz")
GPU_OPERATOR_IMAGES = {
    **dict.fromkeys(("operator", "validator"), _image("nvcr.io/nvidia/gpu-operator", GPU_OPERATOR_VERSION)),
    **dict.fromkeys(("devicePlugin", "gfd"), _image(DEVICE_PLUGIN.repository, "v0.20.0")),
    "dcgmExporter": _image("nvcr.io/nvidia/k8s/dcgm-exporter", "4.6.0-4.8.3-distroless"),
    "migManager": _image("nvcr.io/nvidia/cloud-native/k8s-mig-manager", "v0.15.0"),
    "ccManager": _image("nvcr.io/nvidia/cloud-native/k8s-cc-manager", "v0.4.3"),
}
GPU_DRIVER_IMAGES = {
    "driver": _image("nvcr.io/nvidia/driver", "595.91.07"),  # the operator adds the node's system to the tag
    "manager": _image("nvcr.io/nvidia/cloud-native/k8s-driver-manager", "v0.12.0"),
    "toolkit": _image("nvcr.io/nvidia/k8s/container-toolkit", "v1.20.0"),
}
NODE_FEATURES = _image("registry.k8s.io/nfd/node-feature-discovery", "v0.19.0")

ISTIO_VERSION = "1.30.3"
ISTIO_BASE_CHART, ISTIOD_CHART = (
    _chart(f"https://blob.istio.io/istio-release/charts/{name}-{ISTIO_VERSION}.tgz") for name in ("base", "istiod")
)
ISTIOD, ISTIO_PROXY = (_image(f"docker.io/istio/{name}", ISTIO_VERSION, 2) for name in ("pilot", "proxyv2"))

_SIG_STORAGE = "registry.k8s.io/sig-storage"
NFS_VERSION = "v4.13.4"
NFS_CHART = _chart(
    f"https://raw.githubusercontent.com/kubernetes-csi/csi-driver-nfs/{NFS_VERSION}/charts/{NFS_VERSION}/"
    f"csi-driver-nfs-{NFS_VERSION[1:]}.tgz",
    "815ac441a2dd0e48c82fa92d043e96caac4dd8ac422fbba91ed76892ed32da54",
)
NFS_IMAGES = {
    "nfs": _image(f"{_SIG_STORAGE}/nfsplugin", NFS_VERSION),
    "csiProvisioner": _image(f"{_SIG_STORAGE}/csi-provisioner", "v6.3.0"),
    "csiResizer": _image(f"{_SIG_STORAGE}/csi-resizer", "v2.2.0"),
    "livenessProbe": _image(f"{_SIG_STORAGE}/livenessprobe", "v2.19.0"),
    "nodeDriverRegistrar": _image(f"{_SIG_STORAGE}/csi-node-driver-registrar", "v2.17.0"),
}

ROOK_VERSION = "v1.19.10"  # from 1.20, its drivers are a chart of their own
ROOK_CHART, ROOK_CLUSTER_CHART = (
    _chart(f"https://charts.rook.io/release/{name}-{ROOK_VERSION}.tgz") for name in ("rook-ceph", "rook-ceph-cluster")
)
ROOK = _image("docker.io/rook/ceph", ROOK_VERSION, 2)
CEPH = _image("quay.io/ceph/ceph", "v19.2.6", 2)
CEPH_CSI_OPERATOR = _image("quay.io/cephcsi/ceph-csi-operator", "v0.6.0")
CEPH_CSI_IMAGES = {
    "cephcsi": _image("quay.io/cephcsi/cephcsi", "v3.16.2"),
    "attacher": _image(f"{_SIG_STORAGE}/csi-attacher", "v4.11.0"),
    "provisioner": _image(f"{_SIG_STORAGE}/csi-provisioner", "v6.1.1"),
    "registrar": _image(f"{_SIG_STORAGE}/csi-node-driver-registrar", "v2.16.0"),
    "resizer": _image(f"{_SIG_STORAGE}/csi-resizer", "v2.1.0"),
    "snapshotter": _image(f"{_SIG_STORAGE}/csi-snapshotter", "v8.5.0"),
}

# By provider.
CHARTS = {
    "calico": [CALICO_CHART],
    "gpu-operator": [GPU_OPERATOR_CHART],
    "istio": [ISTIO_BASE_CHART, ISTIOD_CHART],
    "nfs": [NFS_CHART],
    "rook": [ROOK_CHART, ROOK_CLUSTER_CHART],
}
CHART_IMAGES = {
    "calico": [TIGERA_OPERATOR, *CALICO_IMAGES],
    "gpu-operator": [*GPU_OPERATOR_IMAGES.values(), NODE_FEATURES],
    "istio": [ISTIOD, ISTIO_PROXY],
    "nfs": [*NFS_IMAGES.values()],
    "rook": [ROOK, CEPH, CEPH_CSI_OPERATOR, *CEPH_CSI_IMAGES.values()],
}


def provider_plugin(version: str, system: str) -> File:
    name = f"pulumi-resource-kubernetes-v{version}-{system}.tar.gz"
    return File(f"plugins/{name}", f"https://get.pulumi.com/releases/plugins/{name}", None)
