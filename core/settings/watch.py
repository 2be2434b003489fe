"""The settings of the installed watcher."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from seatrial.errors import UsageError
from seatrial.settings.amounts import Bytes
from seatrial.settings.base import Name, Placed, Section
from seatrial.settings.check import ObjectName

UNIT_SECONDS = {"m": 60, "h": 3600, "d": 86400}
INTERVAL = "a whole number of minutes, hours or days, such as 90m, 6h or 1d"


def _seconds(text: str) -> int:
    if not (found := re.fullmatch(r"([1-9][0-9]{0,3})([mhd])", text)):
        raise ValueError(f"is not {INTERVAL}")
    return int(found[1]) * UNIT_SECONDS[found[2]]


def _an_interval(text: str) -> str:
    _seconds(text)
    return text


def interval_seconds(text: str) -> int:
    """For the flag --check-every."""
    try:
        return _seconds(text)
    except ValueError:
        raise UsageError(f"--check-every takes {INTERVAL}") from None


class Evidence(Section):
    volume: Literal["emptyDir", "claim"] = "emptyDir"
    """An `emptyDir` goes with the watcher's pod. A `claim` outlives it and the stack, and may be billed."""
    size: Bytes = "1Gi"
    """The size of the volume. The bundles fill at most four fifths of it."""
    storage_class: ObjectName | None = None
    """The class of a `claim`. The default is the class that it already has, then the cluster's default."""
    days: Annotated[int, Field(ge=1, le=3650, strict=True)] = 14
    """How long a bundle is kept."""

    @model_validator(mode="after")
    def _class_is_for_a_claim(self) -> Self:
        if self.storage_class and self.volume != "claim":
            raise ValueError("storageClass is only for volume claim")
        return self


class Watch(Placed):
    namespaces: list[Name] = []
    """Namespaces whose jobs it follows, in addition to the teams'."""
    all_namespaces: bool = False
    """Follows every namespace, and so may read every pod's log."""
    check_every: Annotated[str, BeforeValidator(str), AfterValidator(_an_interval)] | None = None
    """Runs `check` at this interval, such as `6h`. Only then does it get the rights of `check`."""
    pull_secret: ObjectName | None = None
    """A Secret in the namespace `seatrial-watch`, with which to pull its image."""
    evidence: Evidence = Evidence()

    @model_validator(mode="after")
    def _has_one_scope(self) -> Self:
        if self.all_namespaces and self.namespaces:
            raise ValueError("give namespaces or allNamespaces, not both")
        return self

    @model_validator(mode="after")
    def _options_have_their_check(self) -> Self:
        flags = {each.partition("=")[0] for each in self.args}
        if "--check-with" in flags and not self.check_every and "--check-every" not in flags:
            raise ValueError("--check-with in args goes only with checkEvery, and the watcher would not start")
        return self

    def required_image(self) -> str:
        if not self.image:
            raise UsageError(
                "seatrial:watch.image is not set, and seatrial publishes no image: build one from the Containerfile in "
                "its repository, push it, and name it there. On the lab, `seatrial lab watcher-image` makes one"
            )
        return self.image

    def followed(self, teams: Iterable[str]) -> list[str]:
        """The namespaces that it is told to follow. There are none if it follows all."""
        return [] if self.all_namespaces else sorted({*teams, *self.namespaces})
