"""A program that its command never runs, and the distributed libraries' variables held against the pod."""

from collections.abc import Iterator

from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.spec.spec import SPEC, Spec

UNRUN = {
    "argument": (
        "The training program never runs: its command line is only more arguments of `{0}`.",
        "Put && or a new line between the commands. In YAML, write the script as a literal block (|), since a folded "
        "one (>) or a plain one joins its lines.",
    ),
    "comment": (
        "The training program never runs: its command line is part of a comment.",
        "Remove the # before it. In YAML, write the script as a literal block (|), since a folded one (>) joins the "
        "lines, and a comment then takes all that follows.",
    ),
    "background": (
        "The training program is started with &, and is killed at once when the shell ends with 0.",
        "Remove the &, or end the script with `wait $!`.",
    ),
}
INTERFACES = {
    "interface syntax": "{0} is a pattern or an exclusion, as NCCL takes them. This library takes only the exact name "
    "of an interface, and finds none of that name.",
    "absent interface": "{0} does not choose eth0, and a pod on the pod network has only that interface and lo.",
    "loopback": "{0} chooses the loopback interface, at which no other pod can reach this one.",
}
GPUS = {
    "no gpu": "{0} begins with a number beyond the pod's GPUs, so CUDA sees none.",
    "fewer gpus": "{0} names more GPUs than the pod has, so CUDA sees fewer than it lists.",
}


@rule("job.program-not-run", SPEC, owner="job")
def program_not_run(spec: Spec) -> Iterator[Claim]:
    """A shell script never runs its training program, or does not wait for it: the program is only an argument, is in a
    comment, or is started with `&`."""
    for place, path, (flaw, command) in spec.flaws:
        if flaw in UNRUN:
            summary, fix = UNRUN[flaw]
            yield spec.claim(
                path,
                summary=summary.format(command),
                evidence=[f"in the command of {place}"],
                fix=fix,
                confidence="certain" if flaw == "argument" else "likely",
            )
            return


@rule("job.wrong-interface", SPEC, owner="job")
def wrong_interface(spec: Spec) -> Iterator[Claim]:
    """GLOO_, NCCL_ or TP_SOCKET_IFNAME names no usable interface. This is a warning, since the library may not be
    used."""
    for place, path, (flaw, variable) in spec.flaws:
        if flaw in INTERFACES and (flaw != "loopback" or spec.size > 1):
            yield spec.claim(
                path,
                summary=INTERFACES[flaw].format(variable),
                evidence=[f"in the variables of {place}"],
                fix=f"Remove {variable}, or set it to an interface of the pod. On the pod network that is eth0.",
                confidence="likely",
                severity="warning",
            )
            return


@rule("job.wrong-visible-gpus", SPEC, owner="job")
def wrong_visible_gpus(spec: Spec) -> Iterator[Claim]:
    """CUDA_VISIBLE_DEVICES names a GPU that its pod does not have. This is a warning."""
    for place, path, (flaw, variable) in spec.flaws:
        if flaw in GPUS:
            yield spec.claim(
                path,
                summary=GPUS[flaw].format(variable),
                evidence=[f"in the variables of {place}"],
                fix=f"Remove {variable}. A pod sees only its own GPUs, and they are numbered from 0.",
                confidence="likely",
                severity="warning",
            )
            return
