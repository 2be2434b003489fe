"""What the sections of a stack are made of."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator
from pydantic.alias_generators import to_camel

from seatrial import products
from seatrial.quantities import quantity
from seatrial.settings.amounts import Bytes, Cores

PLATFORM_NAMESPACES = {"default", *products.NAMESPACES}
OVERRIDES = ("resources", "replicas", "args", "image")


def matching(pattern: str, expected: str) -> AfterValidator:
    def validate(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"is not {expected}")
        return value

    return AfterValidator(validate)


def as_label_text(value: object) -> object:
    """YAML reads an unquoted `true` or `8` as no string, and a label can be nothing else."""
    return str(value).lower() if isinstance(value, int) else value


def not_reserved(name: str) -> str:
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
    str, matching(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", "a name of up to 63 lower-case letters, digits and '-'")
]
RegistryPath = Annotated[
    str, matching(r"[A-Za-z0-9.-]+(:\d+)?(/[a-z0-9._-]+)*", "a registry path such as harbor.example.com/ml")
]
ImageReference = Annotated[
    str,
    matching(
        r"([A-Za-z0-9.-]+(:\d+)?/)?[a-z0-9][a-z0-9._/-]*(?=[:@])(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?",
        "an image with a tag or digest, such as harbor.example.com/ml/operator:v2",
    ),
]
Argument = Annotated[str, BeforeValidator(as_label_text)]
Host = Annotated[str, matching(r"[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?", "a host name or IPv4 address")]
Disk = Annotated[str, matching(r"/dev/\S+", "a device such as /dev/disk/by-id/nvme-1234")]
Text = Annotated[str, Field(min_length=1)]
Size = Annotated[str, BeforeValidator(str), matching(r"[1-9]\d*(\.\d+)?[MGTP]i?", "a size such as 200Gi")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, alias_generator=to_camel)


class Amounts(Section):
    cpu: Cores | None = None
    memory: Bytes | None = None
    ephemeral_storage: Bytes | None = Field(None, alias="ephemeral-storage")

    def by_name(self) -> dict[str, str]:
        return self.model_dump(by_alias=True, exclude_none=True)


class Resources(Section):
    requests: Amounts = Amounts()
    limits: Amounts = Amounts()

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        requests = self.requests.by_name()
        for name, limit in self.limits.by_name().items():
            if quantity(requests.get(name, 0)) > quantity(limit):
                raise ValueError(f"requests.{name} is above limits.{name}")
        return self


class PartSettings(Section):
    """`install` it, use an `existing` one (never written to), or have `none`."""

    mode: Literal["install", "existing", "none"]
    resources: Resources | None = None
    replicas: Annotated[int, Field(ge=1, le=100, strict=True)] | None = None
    args: list[Argument] = Field([], exclude=True, repr=False)  # one may hold a secret, and the facts are public
    image: ImageReference | None = None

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

    def without_overrides(self) -> Self:
        return self.model_copy(update={"resources": None, "replicas": None, "args": [], "image": None})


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


class Placed(PartSettings):
    node_selector: dict[str, str] = {}
    tolerations: list[Toleration] = []

    @field_validator("node_selector", mode="before")
    @classmethod
    def _labels_are_text(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: as_label_text(label) for key, label in value.items()}


class Provided(PartSettings):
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
