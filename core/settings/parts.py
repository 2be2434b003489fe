"""The parts that a stack can install."""

from ipaddress import IPv4Network
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from seatrial import workloads
from seatrial.settings.base import (
    ChartValues,
    Disk,
    Host,
    Name,
    Placed,
    Provided,
    RegistryPath,
    Section,
    Size,
    matching,
)

CEPH_COPIES = 3
# What in Rook's cephClusterSpec.storage can choose a disk.
DISK_CHOICES = {"useAllNodes", "useAllDevices", "deviceFilter", "devicePathFilter", "devices", "nodes"}


def _with_length(value: object) -> str:
    if "/" not in str(value):  # it would be read as a range of one address
        raise ValueError("is not an IPv4 range such as 10.244.0.0/16")
    return str(value)


class Network(Provided):
    only_for: ClassVar = {"values": "calico"}
    provider: Literal["flannel", "calico"] = "flannel"
    """`flannel`: VXLAN on UDP 8472; nodes need `br_netfilter`, and the standard plugins in `/opt/cni/bin`. `calico`:
    VXLAN on UDP 4789, and TCP 5473."""
    pod_cidr: Annotated[IPv4Network, BeforeValidator(_with_length)] = IPv4Network("10.244.0.0/16")
    """Must be the cluster's own pod range."""
    interface: str | None = None
    """The interface for the overlay, on nodes that have several. The default is that of the default route."""


class Gpu(Provided, Placed):
    only_for: ClassVar = {"values": "gpu-operator", "driver_os": "gpu-operator"}
    provider: Literal["device-plugin", "gpu-operator"] = "device-plugin"
    """`device-plugin`: nodes need NVIDIA's driver and container toolkit. With no selector it runs where
    `nvidia.com/gpu.present` or `feature.node.kubernetes.io/pci-10de.present` is `true`. `gpu-operator` finds the nodes
    itself, and no selector keeps it off one."""
    driver_os: Annotated[str, matching(r"[a-z]+\d[\d.]*", "a system such as ubuntu24.04")] | None = None
    """For `gpu-operator`: the nodes' operating system, such as `ubuntu24.04`. If it is set, the operator installs the
    driver and the toolkit too."""
    runtime_class: Name | None = None
    """The RuntimeClass to use if `nvidia` is not the nodes' default runtime."""


class TrainingOperator(Placed):
    mpi_jobs: bool = True
    """`false` leaves the CRD `mpijobs` alone."""


class Operators(Section):
    training_operator: TrainingOperator = TrainingOperator(mode="none")
    """PyTorchJob, TFJob, PaddleJob, XGBoostJob and JAXJob; and MPIJob v1 if `mpi` is `none`."""
    trainer: Placed = Placed(mode="none")
    """TrainJob, with the runtime `torch-distributed`."""
    own_jobset: Placed | None = Field(None, alias="jobset")
    """JobSet, which Trainer needs. By default it has the same mode as `trainer`."""
    mpi: Placed = Placed(mode="none")
    """MPIJob v2beta1."""
    adaptdl: Placed = Placed(mode="none")
    """AdaptDLJob. Its scheduler skips tainted nodes, and starts placeholder pods from `busybox`, which no mirror
    redirects."""
    kuberay: Placed = Placed(mode="none")
    """RayJob and RayCluster."""

    @property
    def jobset(self) -> Placed:
        """Trainer runs on JobSet, so unless the stack says otherwise it comes and goes with Trainer."""
        return self.own_jobset or self.trainer.without_overrides()

    @model_validator(mode="after")
    def _trainer_has_jobset(self) -> Self:
        if self.trainer.present and not self.jobset.present:
            raise ValueError("trainer needs jobset: leave that out, or set it to existing")
        return self

    def by_name(self) -> dict[str, Placed]:
        others = {"jobset": self.jobset, "trainer": self.trainer, "mpi": self.mpi, "adaptdl": self.adaptdl}
        return {"trainingOperator": self.training_operator, **others, "kuberay": self.kuberay}

    def kinds(self, operator: str = "") -> list[workloads.Workload]:
        """The job kinds of one operator, or of all. `mpijobs` has one owner: MPI Operator, if it is there."""
        present = [kind for kind in workloads.OPERATOR_KINDS if self.by_name()[kind.operator].present]
        has_v1 = self.training_operator.mpi_jobs and not self.mpi.present
        served = [kind for kind in present if has_v1 or kind != workloads.MPI_V1]
        return [kind for kind in served if operator in ("", kind.operator)]


class Registry(Placed):
    size: Size = "100Gi"
    """The size of the registry's volume."""
    storage_class: str | None = None
    """The class of the registry's volume. The default is `storage.className`, then the class that its claim already
    has, then the cluster's default."""
    trust_on_nodes: bool = False
    """Makes containerd on every node trust the registry's certificate authority."""
    host: Host | None = None
    """A host name by which clients outside the cluster reach the nodes."""
    node_port: Annotated[int, Field(ge=1, le=65535)] = 30500
    """The port on `host`."""
    address: RegistryPath | None = None
    """The address of an `existing` registry outside the cluster. It is not checked."""

    @model_validator(mode="after")
    def _address_is_for_an_existing_one(self) -> Self:
        if self.installed and self.address:
            raise ValueError("address is for an existing registry; to reach this one from outside, set host")
        return self


class Mesh(Provided):
    provider: Literal["istio"] = "istio"
    """Only `istio` is supported. It is installed with sidecars and without ambient mode, and injects no training pod
    that does not ask for it."""


class Storage(Provided):
    only_for: ClassVar = {"server": "nfs", "share": "nfs", "disks": "rook", "operator_values": "rook"}
    provider: Literal["nfs", "rook"] = "nfs"
    """`nfs`, or `rook` for CephFS."""
    own_class: str | None = Field(None, alias="className")
    """The storage class's name. The default is `shared`, or the cluster's default class if the mode is `existing`."""
    server: Host | None = None
    """For `nfs`: a server that you run."""
    share: Annotated[str, matching(r"/.*", "an absolute path")] | None = None
    """For `nfs`: its export."""
    disks: dict[str, Annotated[list[Disk], Field(min_length=1)]] = {}
    """For `rook`: a list of empty devices for each of three or more nodes. Ceph takes these whole, and no others."""
    operator_values: ChartValues = {}
    """For `rook`: the Helm values of its operator."""

    @property
    def class_name(self) -> str | None:
        return self.own_class or ("shared" if self.installed else None)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.installed and self.provider == "nfs" and not (self.server and self.share):
            raise ValueError("provider nfs needs server and share")
        if self.installed and self.provider == "rook" and len(self.disks) < CEPH_COPIES:
            raise ValueError(f"provider rook needs disks on {CEPH_COPIES} nodes or more, as {{node: [/dev/...]}}")
        spec = self.values.get("cephClusterSpec", {})
        storage = spec.get("storage", {}) if isinstance(spec, dict) else None
        if not isinstance(storage, dict) or storage.keys() & DISK_CHOICES:
            raise ValueError("values may not choose or unset the disks in cephClusterSpec.storage: name them in disks")
        return self
