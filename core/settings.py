"""The schema of a stack's settings."""

import re
from collections.abc import Mapping
from ipaddress import IPv4Network
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from seatrial.errors import UsageError, suggest

PREFIX = "seatrial"


def _matching(pattern: str, expected: str) -> AfterValidator:
    def validate(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{value!r} is not {expected}")
        return value

    return AfterValidator(validate)


def _not_reserved(name: str) -> str:
    if name.startswith("kube-") or name in ("default", "kubeflow"):
        raise ValueError(f"the namespace {name} belongs to the platform, so no team can have it")
    return name


Name = Annotated[
    str, _matching(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", "a name of up to 63 lower-case letters, digits and '-'")
]
RegistryPath = Annotated[
    str, _matching(r"[A-Za-z0-9.-]+(:\d+)?(/[a-z0-9._-]+)*", "a registry path such as harbor.example.com/ml")
]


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


class Network(Part):
    provider: Literal["flannel"] = "flannel"
    pod_cidr: Annotated[IPv4Network, BeforeValidator(str)] = IPv4Network("10.244.0.0/16")
    interface: str | None = None


class Gpu(Placed):
    provider: Literal["device-plugin"] = "device-plugin"
    runtime_class: Name | None = None


class Operators(Section):
    training_operator: Placed = Placed(mode="none")


class Team(Section):
    mesh: Literal["none", "sidecar", "ambient"] = "none"
    pod_security: Literal["restricted", "baseline", "privileged"] = "baseline"


class Mirror(Section):
    images: RegistryPath | None = None
    files: str | None = None


class Settings(Section):
    cluster: Cluster = Cluster()
    network: Network = Network(mode="existing")
    gpu: Gpu = Gpu(mode="none")
    operators: Operators = Operators()
    teams: dict[Annotated[Name, AfterValidator(_not_reserved)], Team] = {}
    mirror: Mirror = Mirror()
    simulated: list[Literal["gpu"]] = []

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str = "the stack") -> "Settings":
        """Validate settings keyed as in a stack file, less the prefix. All errors come at once."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = "".join(f"\n  {_describe(problem)}" for problem in error.errors())
            raise UsageError(f"{source} has wrong settings:{problems}") from None


def own_values(config: Mapping[str, Any]) -> dict[str, Any]:
    """Pick our settings out of a stack's whole configuration."""
    values = {}
    for key, value in config.items():
        prefix, _, name = str(key).rpartition(":")
        if prefix in ("", PREFIX):
            values[name] = value
        elif suggest(prefix, [PREFIX]).startswith("did you mean"):
            raise UsageError(f"{key}: unknown setting; did you mean {PREFIX}:{name}?")
    return values


def _describe(problem: ErrorDetails) -> str:
    steps = list(problem["loc"])
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)[1:].removesuffix(".[key]")
    message = problem["msg"].removeprefix("Value error, ")
    match problem["type"]:
        case "extra_forbidden":
            message = f"unknown setting; {suggest(str(steps[-1]), _keys_at(steps[:-1]))}"
        case "literal_error":
            choices = re.findall("'(.*?)'", problem["ctx"]["expected"])
            message = f"{problem['input']!r} is not allowed; {suggest(str(problem['input']), choices)}"
        case "missing":
            message = "is required"
        case "model_type" | "dict_type":
            message = f"should be a mapping, not {problem['input']!r}"
        case "ip_v4_network":
            message = f"{problem['input']!r} is not an IPv4 range such as 10.244.0.0/16"
    return f"{PREFIX}:{path}: {message}"


def _keys_at(path: list[str | int]) -> list[str]:
    section: Any = Settings
    for step in path:
        if contained := get_args(section):  # a list or dict of sections
            section = contained[-1]
        else:
            section = next(f.annotation for f in section.model_fields.values() if f.alias == step)
    return [field.alias for field in section.model_fields.values()]
