"""Text in a job file that has the right type and can never work. `why` learns of these from the kubelet instead."""

import re
from collections.abc import Iterator

from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.spec.spec import IMAGE_PLACEHOLDER, PLACEHOLDER, SPEC, Spec
from seatrial.workloads.ray import RayKind

_HOST = r"(?:[a-zA-Z0-9][a-zA-Z0-9.-]*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?"
_SEGMENT = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
IMAGE = re.compile(
    rf"(?:{_HOST}/)?{_SEGMENT}(?:/{_SEGMENT})*(?::\w[\w.-]{{0,127}})?(?:@\w+:[a-f0-9]{{32,}})?", re.ASCII
)
NAMESPACE = re.compile(r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?")
PROGRAM = re.compile(r"(?:/(?:python[\d.]*|(?:ba)?sh|env|torchrun)|\.(?:sh|py))$")  # an interpreter or a script


@rule("job.malformed-name", SPEC, owner="job")
def malformed_name(spec: Spec) -> Iterator[Claim]:
    """A job file names an image or a namespace in a form that none can have."""
    if spec.namespace and not NAMESPACE.fullmatch(spec.namespace) and not PLACEHOLDER.search(spec.namespace):
        yield spec.claim(
            ("metadata", "namespace"),
            summary="No namespace can have this name.",
            fix="Correct it. A namespace's name has at most 63 lower-case letters, digits and hyphens.",
            confidence="certain",
        )
    for path, image in spec.kind.images(spec.job):
        if (
            image
            and not IMAGE.fullmatch(image)
            and not PLACEHOLDER.search(image)
            and not IMAGE_PLACEHOLDER.search(image)
        ):
            yield spec.claim(
                path,
                summary="No image can have this name, so the kubelet would not try to pull it.",
                fix="Write it as REGISTRY/REPOSITORY:TAG, with no https:// and no spaces, and with the repository in "
                "lower case.",
                confidence="certain",
            )


@rule("job.unsplit-command", SPEC, owner="job")
def unsplit_command(spec: Spec) -> Iterator[Claim]:
    """The first item of a container's command is a whole command line, and so is taken for the name of a program."""
    if isinstance(spec.kind, RayKind):  # KubeRay joins the items, and gives them to a shell
        return
    for path, container in spec.kind.commands(spec.job, spec.roles):
        program = next(iter(container.get("command") or []), "")
        if _is_command_line(program) and not PLACEHOLDER.match(program):
            yield spec.claim(
                path,
                summary="The first item of the command has several words, and the runtime takes them all for the name "
                "of one program.",
                fix="Give each word an item of its own. A shell's line needs three items: sh, -c, and the line.",
                confidence="likely",
            )


def _is_command_line(program: str) -> bool:
    """As opposed to one word, or a path with a space in it."""
    words = program.split()
    if len(words) < 2:
        return False
    if not program.startswith("/") or PROGRAM.search(words[0]):
        return True
    return any(word.startswith(("-", "/")) for word in words[1:])
