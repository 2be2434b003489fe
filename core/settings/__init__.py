"""The schema of a stack's settings. The text beneath a field is its row in docs/settings.md."""

import datetime
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator

from seatrial.errors import UsageError, path_name, suggest
from seatrial.settings.base import (
    Name,
    PartSettings,
    Placed,
    Provided,
    RegistryPath,
    Section,
    Text,
    Toleration,
    not_reserved,
)
from seatrial.settings.check import CheckSettings
from seatrial.settings.config import BLANK, PREFIX, UNFILLED, blanks, placeholders, why_ignored
from seatrial.settings.finding_ids import FINDING_IDS
from seatrial.settings.overrides import require_possible
from seatrial.settings.parts import Gpu, Mesh, Network, Operators, Registry, Storage
from seatrial.settings.queues import Queues
from seatrial.settings.team import Team
from seatrial.settings.watch import Watch
from seatrial.validation import described

__all__ = [
    "PREFIX",
    "CheckSettings",
    "Cluster",
    "Gpu",
    "Mesh",
    "Mirror",
    "Network",
    "PartSettings",
    "Placed",
    "Queues",
    "Registry",
    "Settings",
    "Storage",
    "Team",
    "Toleration",
    "own_values",
    "require_no_blank",
    "require_some",
]


class Cluster(Section):
    context: str | None = None
    """The kubeconfig context to use. The default is the current one."""
    id: str | None = None
    """The UID of the namespace `kube-system`. Any other cluster is refused. Leave it out only for a throwaway one."""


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


def _as_written(day: object) -> datetime.date:
    """Pulumi hands an unquoted date to the program as Go prints a time."""
    text = str(day).removesuffix(" 00:00:00 +0000 UTC").removesuffix(" 00:00:00")
    try:
        return datetime.date.fromisoformat(text)
    except ValueError:
        raise ValueError("should be a date such as 2027-01-31, with the year first") from None


def _known_finding(id: str) -> str:
    if id in FINDING_IDS:
        return id
    hint = suggest(id, FINDING_IDS)
    if not hint.startswith("did you mean"):
        hint = "`seatrial explain` lists them"
    raise ValueError(f"is not the id of a finding that can be waived; {hint}")


class Waiver(Section):
    id: Annotated[str, AfterValidator(_known_finding)]
    subject: Text
    reason: Text
    expiry: Annotated[datetime.date, BeforeValidator(_as_written)]  # its last day


class Settings(Section):
    cluster: Cluster = Cluster()
    network: Network = Network(mode="existing")
    """The pod network."""
    gpu: Gpu = Gpu(mode="none")
    """The part that makes GPUs available to pods. `check` uses its tolerations too."""
    operators: Operators = Operators()
    queues: Queues = Queues(mode="none")
    """[Kueue, with a queue for each team](queues.md)."""
    registry: Registry = Registry(mode="none")
    """[An image registry](installing.md#the-registry)."""
    guard: Placed = Placed(mode="none")
    """[Our webhook on training jobs](installing.md#the-guard)."""
    watch: Watch = Watch(mode="none")
    """[`seatrial watch` in a pod](monitoring.md). It needs an `image`, since we publish none."""
    mesh: Mesh = Mesh(mode="none")
    """Istio."""
    storage: Storage = Storage(mode="none")
    """A ReadWriteMany storage class."""
    teams: dict[Annotated[Name, AfterValidator(not_reserved)], Team] = {}
    """A [team](teams.md), under the name of its namespace."""
    mirror: Mirror = Mirror()
    simulated: list[Literal["gpu", "mesh", "storage"]] = []
    """Which of `gpu`, `mesh` and `storage` are simulated on this cluster. Every report names them."""
    check: CheckSettings = CheckSettings()
    floors: Floors = Floors()
    waivers: list[Waiver] = []
    """[Known findings that fail nothing](checking.md#waivers), each with `id`, `subject`, `reason` and `expiry`."""

    def parts(self) -> dict[str, PartSettings]:
        """By their paths in the stack."""
        operators = {f"operators.{name}": part for name, part in self.operators.by_name().items()}
        others = ("network", "gpu", "queues", "registry", "guard", "watch", "mesh", "storage")
        return {**operators, **{name: getattr(self, name) for name in others}}

    @model_validator(mode="after")
    def _overrides_are_possible(self) -> Self:
        require_possible(self.parts())
        return self

    def providers(self) -> dict[str, str]:
        """Of the parts that are installed."""
        return {name: p.provider for name, p in self.parts().items() if isinstance(p, Provided) and p.installed}

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str = "the stack") -> "Settings":
        """Validate settings keyed as in a stack file, less the prefix. All errors come at once."""
        unfilled = list(placeholders(values))
        problems = [f"{path_name(path)}: {UNFILLED}" for path in unfilled]
        try:
            settings = cls.model_validate(values)
        except ValidationError as error:
            for problem in error.errors():
                if not any(problem["loc"][: len(path)] == path for path in unfilled):
                    problems.append(described(problem, cls))
        _refuse([f"{PREFIX}:{problem}" for problem in problems], source)
        return settings


def own_values(config: Mapping[str, Any], source: str = "the stack", project: str = PREFIX) -> dict[str, Any]:
    """Pick our settings out of a stack's whole configuration. As in Pulumi, a bare key belongs to the project."""
    values: dict[str, Any] = {}
    problems = []
    for key, value in config.items():
        full = str(key) if ":" in str(key) else f"{project}:{key}"
        namespace, _, name = full.partition(":")
        if namespace == PREFIX and ":" not in name:
            if name in values:
                problems.append(f"{full}: is given twice, once without its prefix; join the two")
            values[name] = value
        elif namespace == project != PREFIX and not _is_setting(name, value):
            continue  # someone's own program may well have a `cluster` or a `network`
        elif why := why_ignored(full, list(Settings.model_fields)):
            problems.append(f"{key}: {why}")
    _refuse(problems, source)
    return values


def _is_setting(name: str, value: Any) -> bool:
    try:
        Settings.model_validate({name: value})
    except ValidationError:
        return False
    return True


def require_no_blank(values: Mapping[str, Any], source: str) -> None:
    """For what a person has typed. A program's None is meant."""
    _refuse([f"{PREFIX}:{path_name(path)}: {BLANK}" for path in blanks(values)], source)


def require_some(values: Mapping[str, Any], source: str) -> None:
    if not values:
        raise UsageError(
            f"{source} has no settings under `config:`, so an update would remove everything. "
            f"Restore them, each with the prefix `{PREFIX}:`. To remove a stack, run `seatrial down` with its settings"
        )


def _refuse(problems: list[str], source: str) -> None:
    if problems:
        raise UsageError("\n  ".join([f"{source} has wrong settings:", *problems]))
