"""The stages that a job goes through, and the rules on each. To add a cause, add a `@rule` function to a file here."""

from seatrial.checks.engine.rule import rules_in
from seatrial.checks.jobs.stages import (
    alive,
    capacity,
    collectives,
    constraints,
    divergence,
    ended,
    hangs,
    hidden_crashes,
    idle,
    known_errors,
    lost_peers,
    meet,
    mesh,
    overdue,
    placed,
    pods,
    processes,
    queue,
    quota,
    rendezvous,
    silence,
    stacks,
    started,
    stopped_pods,
    stragglers,
    submit,
    trains,
    unsubmitted,
    untrained,
    volumes,
)

STAGES = (submit.STAGE, pods.STAGE, placed.STAGE, started.STAGE, alive.STAGE, meet.STAGE, trains.STAGE)

# The order matters: of two vague findings that would explain each other, the earlier one is reported as the cause.
JOB_RULES = [
    *rules_in(
        unsubmitted,
        queue,
        submit,
        stopped_pods,
        pods,
        quota,
        placed,
        volumes,
        constraints,
        capacity,
        started,
        alive,
        lost_peers,
        idle,
        ended,
        mesh,
        rendezvous,
        meet,
        trains,
        hidden_crashes,
        processes,
        stacks,
        collectives,
        hangs,
        stragglers,
    ),
    *known_errors.RULES,
    *rules_in(overdue, divergence, silence, untrained),
]
# These only say where a job has stopped. The first that speaks counts, and only if no other rule finds an error.
LAST_RESORTS = [*rules_in(overdue, untrained), divergence.ranks_diverge, silence.retries_for_ever, silence.stalled]
