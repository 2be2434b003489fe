"""The schema of a stack's settings."""

import datetime
import re
from collections.abc import Mapping
from ipaddress import IPv4Network
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel

from seatrial import jobs
from seatrial.errors import UsageError, suggest
from seatrial.validation import described

PREFIX = "seatrial"
PLATFORM_NAMESPACES = (
    "adaptdl",
    "calico-system",
    "csi-driver-nfs",
    "default",
    "gpu-operator",
    "istio-system",
    "jobset-system",
    "kubeflow",
    "kubeflow-system",
    "mpi-operator",
    "rook-ceph",
    "tigera-operator",
)
CEPH_COPIES = 3
# What in Rook's cephClusterSpec.storage can choose a disk.
DISK_CHOICES = {"useAllNodes", "useAllDevices", "deviceFilter", "devicePathFilter", "devices", "nodes"}


def _matching(pattern: str, expected: str) -> AfterValidator:
    def validate(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{value!r} is not {expected}")
        return value

    return AfterValidator(validate)


def _not_reserved(name: str) -> str:
    if name.startswith(("kube-", "seatrial-")) or name in PLATFORM_NAMESPACES:
        raise ValueError(f"the namespace {name} belongs to the platform, so no team can have it")
    return name


def _without_nulls(values: dict[str, Any], path: str = "") -> dict[str, Any]:
    for key, value in values.items():
        if value is None:
            raise ValueError(f"{path}{key} is null, which Pulumi would drop before Helm sees it: give it a value")
        if isinstance(value, dict):
            _without_nulls(value, f"{path}{key}.")
    return values


ChartValues = Annotated[dict[str, Any], AfterValidator(lambda values: _without_nulls(values))]
Name = Annotated[
    str, _matching(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", "a name of up to 63 lower-case letters, digits and '-'")
]
RegistryPath = Annotated[
    str, _matching(r"[A-Za-z0-9.-]+(:\d+)?(/[a-z0-9._-]+)*", "a registry path such as harbor.example.com/ml")
]
Host = Annotated[str, _matching(r"[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?", "a host name or IPv4 address")]
Disk = Annotated[str, _matching(r"/dev/\S+", "a device such as /dev/disk/by-id/nvme-1234")]
Text = Annotated[str, Field(min_length=1)]
Size = Annotated[str, BeforeValidator(str), _matching(r"[1-9]\d*(\.\d+)?[MGTP]i?", "a size such as 200Gi")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, alias_generator=to_camel)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_defaults(cls, value: Any) -> Any:
        return {} if value is None else value


class Part(Section):
    """`install` it, use an `existing` one (never written to), or have `none`."""

    mode: Literal["install", "existing", "none"]

    @model_validator(mode="before")
    @classmethod
    def _bare_mode(cls, value: Any) -> Any:
        return {"mode": value} if isinstance(value, str | bool) else value

    @property
    def installed(self) -> bool:
        return self.mode == "install"

    @property
    def present(self) -> bool:
        return self.mode != "none"


class Toleration(Section):
    key: str | None = None
    operator: Literal["Equal", "Exists"] = "Equal"
    value: str | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.operator == "Exists" and self.value:
            raise ValueError("operator Exists takes no value")
        if self.operator == "Equal" and not self.key:
            raise ValueError("give a key, or operator Exists to tolerate every taint")
        return self


class Placed(Part):
    node_selector: dict[str, str] = {}
    tolerations: list[Toleration] = []

    @field_validator("node_selector", mode="before")
    @classmethod
    def _labels_are_text(cls, value: Any) -> Any:
        # YAML reads an unquoted `true` or `8` as no string, and a label can be nothing else.
        if not isinstance(value, dict):
            return value
        return {key: str(label).lower() if isinstance(label, int) else label for key, label in value.items()}


class Cluster(Section):
    context: str | None = None
    id: str | None = None


class Provided(Part):
    """A part of which there are several makes. Those that come as charts take Helm values."""

    only_for: ClassVar[dict[str, str]] = {}  # the settings that only one provider takes
    provider: str
    values: ChartValues = {}

    @model_validator(mode="after")
    def _fits_its_provider(self) -> Self:
        for name, provider in self.only_for.items():
            if getattr(self, name) and provider != self.provider:
                raise ValueError(f"{to_camel(name)} is only for provider {provider}")
        return self


class Network(Provided):
    only_for: ClassVar = {"values": "calico"}
    provider: Literal["flannel", "calico"] = "flannel"
    pod_cidr: Annotated[IPv4Network, BeforeValidator(str)] = IPv4Network("10.244.0.0/16")
    interface: str | None = None


class Gpu(Provided, Placed):
    only_for: ClassVar = {"values": "gpu-operator", "driver_os": "gpu-operator"}
    provider: Literal["device-plugin", "gpu-operator"] = "device-plugin"
    driver_os: Annotated[str, _matching(r"[a-z]+\d[\d.]*", "a system such as ubuntu24.04")] | None = None
    runtime_class: Name | None = None


class TrainingOperator(Placed):
    mpi_jobs: bool = True


class Operators(Section):
    training_operator: TrainingOperator = TrainingOperator(mode="none")
    trainer: Placed = Placed(mode="none")
    own_jobset: Placed | None = Field(None, alias="jobset")
    mpi: Placed = Placed(mode="none")
    adaptdl: Placed = Placed(mode="none")

    @property
    def jobset(self) -> Placed:
        """Trainer runs on JobSet, so unless the stack says otherwise it comes and goes with Trainer."""
        return self.own_jobset or self.trainer

    @model_validator(mode="after")
    def _trainer_has_jobset(self) -> Self:
        if self.trainer.present and not self.jobset.present:
            raise ValueError("trainer needs jobset: leave that out, or set it to existing")
        return self

    def by_name(self) -> dict[str, Placed]:
        others = {"jobset": self.jobset, "trainer": self.trainer, "mpi": self.mpi, "adaptdl": self.adaptdl}
        return {"trainingOperator": self.training_operator, **others}

    def kinds(self, operator: str = "") -> list[jobs.JobKind]:
        """The job kinds of one operator, or of all. `mpijobs` has one owner: MPI Operator, if it is there."""
        present = [kind for kind in jobs.KINDS if self.by_name()[kind.operator].present]
        has_v1 = self.training_operator.mpi_jobs and not self.mpi.present
        served = [kind for kind in present if has_v1 or kind != jobs.MPI_V1]
        return [kind for kind in served if operator in ("", kind.operator)]


class Registry(Placed):
    size: Size = "100Gi"
    storage_class: str | None = None
    trust_on_nodes: bool = False
    host: Host | None = None
    node_port: Annotated[int, Field(ge=1, le=65535)] = 30500
    address: RegistryPath | None = None

    @model_validator(mode="after")
    def _address_is_for_an_existing_one(self) -> Self:
        if self.installed and self.address:
            raise ValueError("address is for an existing registry; to reach this one from outside, set host")
        return self


class Mesh(Provided):
    provider: Literal["istio"] = "istio"


class Storage(Provided):
    only_for: ClassVar = {"server": "nfs", "share": "nfs", "disks": "rook", "operator_values": "rook"}
    provider: Literal["nfs", "rook"] = "nfs"
    own_class: str | None = Field(None, alias="className")
    server: Host | None = None
    share: Annotated[str, _matching(r"/.*", "an absolute path")] | None = None
    disks: dict[str, Annotated[list[Disk], Field(min_length=1)]] = {}  # by node
    operator_values: ChartValues = {}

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


class Team(Section):
    group: Text | None = None
    gpus: Annotated[int, Field(ge=0, strict=True)] | None = None
    cpus: Annotated[int, Field(ge=0, strict=True)] | None = None
    mesh: Literal["none", "sidecar", "ambient"] = "none"
    pod_security: Literal["restricted", "baseline", "privileged"] = "baseline"
    isolated: bool = True


class Mirror(Section):
    images: RegistryPath | None = None
    files: str | None = None


class Floors(Section):
    network_gbps: Annotated[float, Field(gt=0, strict=True)] | None = None
    nccl_gbps: Annotated[float, Field(gt=0, strict=True)] | None = None


class Waiver(Section):
    id: Text
    subject: Text
    reason: Text
    expiry: datetime.date  # its last day


class Settings(Section):
    cluster: Cluster = Cluster()
    network: Network = Network(mode="existing")
    gpu: Gpu = Gpu(mode="none")
    operators: Operators = Operators()
    registry: Registry = Registry(mode="none")
    guard: Placed = Placed(mode="none")
    mesh: Mesh = Mesh(mode="none")
    storage: Storage = Storage(mode="none")
    teams: dict[Annotated[Name, AfterValidator(_not_reserved)], Team] = {}
    mirror: Mirror = Mirror()
    simulated: list[Literal["gpu", "mesh", "storage"]] = []
    floors: Floors = Floors()
    waivers: list[Waiver] = []

    def parts(self) -> dict[str, Part]:
        """By their paths in the stack."""
        operators = {f"operators.{name}": part for name, part in self.operators.by_name().items()}
        others = ("network", "gpu", "registry", "guard", "mesh", "storage")
        return {**operators, **{name: getattr(self, name) for name in others}}

    def providers(self) -> dict[str, str]:
        """Of the parts that are installed."""
        return {name: p.provider for name, p in self.parts().items() if isinstance(p, Provided) and p.installed}

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str = "the stack") -> "Settings":
        """Validate settings keyed as in a stack file, less the prefix. All errors come at once."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = "".join(f"\n  {PREFIX}:{described(problem, cls)}" for problem in error.errors())
            raise UsageError(f"{source} has wrong settings:{problems}") from None


def own_values(config: Mapping[str, Any]) -> dict[str, Any]:
    """Pick our settings out of a stack's whole configuration."""
    values = {}
    for key, value in config.items():
        prefix, _, name = str(key).rpartition(":")
        if prefix in ("", PREFIX):
            values[name] = value
        elif prefix == "kubernetes" and name in ("cluster", "context", "kubeconfig"):
            raise UsageError(f"{key} would be ignored: choose the cluster with {PREFIX}:cluster.context and KUBECONFIG")
        elif suggest(prefix, [PREFIX]).startswith("did you mean"):
            raise UsageError(f"{key}: unknown setting; did you mean {PREFIX}:{name}?")
    return values
