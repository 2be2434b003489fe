"""What a container's command does to its ranks and to its exit code."""

from collections.abc import Iterator

from seatrial import launchers
from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.spec.spec import SPEC, Spec
from seatrial.launch import is_single_node


@rule("job.single-node-launch", SPEC, owner="job")
def single_node_launch(spec: Spec) -> Iterator[Claim]:
    """A job has several pods, and its launcher is told that there is one machine. Each pod would train alone."""
    group = spec.kind.training_group(spec.job)
    if group.size < 2:
        return
    roles = {role.name for role in group.roles}
    paths = [path for path, each in spec.kind.commands(spec.job, group.roles) if launchers.is_single_node(each)]
    paths += [each.path for each in spec.members if each.role in roles and is_single_node(each.launch)]
    if paths:
        yield spec.claim(
            paths[0],
            summary=f"The launcher is told that there is one machine, so the {group.size} pods would not train "
            "together.",
            evidence=["it has --standalone, or a node count of 1, which is torchrun's default"] if spec.is_live else (),
            fix=f"Remove --standalone, and set --nnodes (or accelerate's --num_machines) to {group.size}.",
            confidence="certain",
            severity="warning" if spec.kind.may_be_sweep(spec.job) else "error",
        )


@rule("job.pipe-hides-exit", SPEC, owner="job")
def pipe_hides_exit(spec: Spec) -> Iterator[Claim]:
    """A command pipes the training program's output on without pipefail, so a crash counts as success. This is a
    warning."""
    for path, container in spec.kind.commands(spec.job, spec.roles):
        if launchers.has_unguarded_pipe(container):
            yield spec.claim(
                path,
                summary="A pipe hides the exit code of the training program, so the job would succeed even if that "
                "crashed.",
                fix="Run the command with bash, and begin it with `set -eo pipefail;`.",
                confidence="certain",
                severity="warning",
            )
            return
