"""The schema of a stack's settings. The text beneath a field is its row in docs/settings.md."""

import datetime
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from seatrial.errors import UsageError, suggest
from seatrial.settings.base import Name, Part, Placed, Provided, RegistryPath, Section, Text, Toleration, not_reserved
from seatrial.settings.parts import Gpu, Mesh, Network, Operators, Registry, Storage
from seatrial.validation import described

__all__ = [
    "PREFIX",
    "Cluster",
    "Gpu",
    "Mesh",
    "Mirror",
    "Network",
    "Part",
    "Placed",
    "Registry",
    "Settings",
    "Storage",
    "Team",
    "Toleration",
    "own_values",
]

PREFIX = "seatrial"


class Cluster(Section):
    context: str | None = None
    """The kubeconfig's context; else the current one."""
    id: str | None = None
    """The UID of the namespace `kube-system`. Any other cluster is refused. Leave it out only for a throwaway one."""


class Team(Section):
    group: Text | None = None
    """The group that may run jobs there; else `seatrial:NAME`."""
    gpus: Annotated[int, Field(ge=0, strict=True)] | None = None
    """A quota on requests."""
    cpus: Annotated[int, Field(ge=0, strict=True)] | None = None
    """A quota on requests, in whole cores. With it, a container that asks for none is given 10m."""
    mesh: Literal["none", "sidecar", "ambient"] = "none"
    """Or `sidecar`, or `ambient`."""
    pod_security: Literal["restricted", "baseline", "privileged"] = "baseline"
    """Or `restricted`, or `privileged`, which sidecars need without Istio's CNI plugin."""
    isolated: bool = True
    """Only the team's own pods may connect to its pods, on any port. Flannel alone enforces no policy: add
    kube-router's firewall, as the lab does."""


class Mirror(Section):
    images: RegistryPath | None = None
    """Each image becomes `MIRROR/NAME:TAG`, as `seatrial artifacts` lists them."""
    files: str | None = None
    """A folder or an `http(s)` address with the CRD files, charts and plugin, and a `SHA256SUMS` of them. `~` and
    `$VARIABLES` are expanded."""


class Floors(Section):
    network_gbps: Annotated[float, Field(gt=0, strict=True)] | None = None
    """The least that one TCP stream between pods on two nodes must reach, in Gbit/s."""
    nccl_gbps: Annotated[float, Field(gt=0, strict=True)] | None = None
    """The least bus bandwidth of the PyTorchJob's all-reduce on real GPUs, in Gbit/s."""


def _as_written(day: object) -> object:
    """Pulumi hands an unquoted date to the program as Go prints a time."""
    return day.removesuffix(" 00:00:00 +0000 UTC") if isinstance(day, str) else day


class Waiver(Section):
    id: Text
    subject: Text
    reason: Text
    expiry: Annotated[datetime.date, BeforeValidator(_as_written)]  # its last day


class Settings(Section):
    cluster: Cluster = Cluster()
    network: Network = Network(mode="existing")
    """The pod network."""
    gpu: Gpu = Gpu(mode="none")
    """What offers the GPUs to pods. `check` uses its tolerations too."""
    operators: Operators = Operators()
    registry: Registry = Registry(mode="none")
    """[An image registry](installing.md#the-registry)."""
    guard: Placed = Placed(mode="none")
    """[Our webhook on training jobs](installing.md#the-guard)."""
    mesh: Mesh = Mesh(mode="none")
    """Istio."""
    storage: Storage = Storage(mode="none")
    """A ReadWriteMany storage class."""
    teams: dict[Annotated[Name, AfterValidator(not_reserved)], Team] = {}
    """By the names of their namespaces."""
    mirror: Mirror = Mirror()
    simulated: list[Literal["gpu", "mesh", "storage"]] = []
    """Which of `gpu`, `mesh` and `storage` are stand-ins. Every report names them."""
    floors: Floors = Floors()
    waivers: list[Waiver] = []
    """[Known findings that fail nothing](checking.md#waivers), each with `id`, `subject`, `reason` and `expiry`."""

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
