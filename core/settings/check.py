"""What a site may ask of the objects that `check` makes. Each setting is also a flag."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ValidationError
from pydantic.alias_generators import to_camel

from seatrial.errors import UsageError
from seatrial.settings.base import RegistryPath, Section, Toleration, as_label_text, matching
from seatrial.validation import described

WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
DNS_NAME = r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?"
KEY = rf"({DNS_NAME}/)?{WORD}"
TAINT = re.compile(rf"(?P<key>{KEY})(=(?P<value>{WORD})?)?(:(?P<effect>NoSchedule|PreferNoSchedule|NoExecute))?")
FLAGS = {
    "labels": "--label",
    "annotations": "--annotation",
    "tolerations": "--toleration",
    "queue": "--queue",
    "imageMirror": "--image-mirror",
    "pullSecret": "--pull-secret",
    "storageClass": "--storage-class",
}


def _not_ours(key: str) -> str:
    if key.startswith("seatrial.dev/"):
        raise ValueError("is seatrial's own, by which it finds what it has made")
    return key


def _from_taint(toleration: object) -> object:
    """Text is read as `kubectl taint` reads it. With no value, any value is tolerated."""
    if not isinstance(toleration, str):
        return toleration
    if not (found := TAINT.fullmatch(toleration)):
        raise ValueError("is not a taint such as dedicated=ml:NoSchedule")
    return found.groupdict() | {"operator": "Equal" if found["value"] else "Exists"}


Key = Annotated[str, matching(KEY, "a key such as team or example.com/team"), AfterValidator(_not_ours)]
LabelValue = Annotated[
    str, BeforeValidator(as_label_text), matching(f"({WORD})?", "a value of up to 63 letters, digits, '-', '_' and '.'")
]
ObjectName = Annotated[str, matching(DNS_NAME, "a name of lower-case letters, digits, '-' and '.'")]


class CheckSettings(Section):
    labels: dict[Key, LabelValue] = {}
    """Labels for every object and pod template that `check` creates. See [Fitting a
    site](checking.md#fitting-a-site)."""
    annotations: dict[Key, Annotated[str, BeforeValidator(as_label_text)]] = {}
    """Annotations for the same objects."""
    tolerations: list[Annotated[Toleration, BeforeValidator(_from_taint)]] = []
    """Tolerations for the test jobs, in addition to `gpu.tolerations`. Each is written as in a pod, or as
    `KEY[=VALUE][:EFFECT]`."""
    queue: ObjectName | None = None
    """Kueue's LocalQueue for the test jobs. If one is needed, the default is the namespace's default or only queue."""
    image_mirror: RegistryPath | None = None
    """The mirror that has the test images. The default is `mirror.images`."""
    pull_secret: ObjectName | None = None
    """A pull secret for the test images. It must exist in each namespace that is checked."""
    storage_class: ObjectName | None = None
    """A storage class to test with a ReadWriteMany claim of 1Gi, even if its volumes cost money."""

    @classmethod
    def of_flags(cls, **given: Any) -> "CheckSettings":
        """From flags, or from the arguments of the same names. None means that one was not given."""
        try:
            return cls.model_validate({to_camel(name): value for name, value in given.items() if value is not None})
        except ValidationError as error:
            problem = error.errors()[0]
            message = described(problem, cls).partition(": ")[2]
            may_be_secret = problem["loc"][0] in ("annotations", "pullSecret") or "@" in str(problem["input"])
            if isinstance(problem["input"], str) and not may_be_secret:
                message = f"{problem['input']!r} {message}"
            raise UsageError(f"{FLAGS[str(problem['loc'][0])]}: {message}") from None

    def with_flags(self, flags: "CheckSettings") -> "CheckSettings":
        """Flags add to labels, annotations and tolerations, and replace the rest."""
        joined = {
            "labels": self.labels | flags.labels,
            "annotations": self.annotations | flags.annotations,
            "tolerations": [*self.tolerations, *flags.tolerations],
        }
        return self.model_copy(update={name: getattr(flags, name) for name in flags.model_fields_set} | joined)
