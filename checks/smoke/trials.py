"""`operator.jobs`: a small job for each operator, in each namespace."""

from typing_extensions import TypedDict

from seatrial import workloads
from seatrial.checks.cluster.scheduler import SCHEDULED
from seatrial.checks.engine.check import Check
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness.placement import SMALL, Placement, place
from seatrial.checks.harness.run import NotObserved, Run
from seatrial.checks.harness.sampling import stand_ins
from seatrial.checks.operator import trial_jobs
from seatrial.checks.operator.discovery import find_operators, tried_kinds
from seatrial.checks.probe import POLICY_VARIABLE
from seatrial.checks.report.wording import counted, listed
from seatrial.checks.smoke import runtimes
from seatrial.checks.smoke.causes import SMOKE_JOBS
from seatrial.checks.smoke.launch import TO_LAUNCH, launch
from seatrial.checks.smoke.records import (
    RuntimeRecord,
    SmokeJob,
    Submitted,
    kind_name,
    namespace_of,
    note_gap,
    ranks,
    results,
    unscheduled,
    unstarted,
)
from seatrial.checks.smoke.runtime_rules import describe_flaws
from seatrial.checks.webhook.dry_runs import dry_runs
from seatrial.kube import KubeError
from seatrial.threads import each_in_background
from seatrial.workloads import Workload

JOBS_AT_ONCE = 8


class Regression(TypedDict):
    """What a rank prints. It exits with an error instead if it has learnt the wrong line."""

    rank: int
    slope: float
    offset: float


Trials = Submitted[Regression]


def observe(run: Run) -> Trials:
    """Gives each operator, in each team's namespace, a job whose two ranks train a linear regression on two nodes.

    It runs on the stock Python image and takes no GPU. A TrainJob names the runtime that users' jobs would name.
    Where a policy may limit egress, the ranks look each other up a second time, once it has had time to apply.
    """
    anywhere = place(run, SMALL)
    if not (kinds := _kinds_to_try(run)):
        raise NotObserved("skipped", "the cluster has no training operator")
    seen: Trials = {"jobs": [], "untested": {}, "incomplete": {}, "flawed_runtimes": []}

    def attempt(trial: tuple[Workload, str]) -> SmokeJob[Regression] | None:
        kind, namespace = trial
        try:
            return _try(run, kind, namespace, anywhere, seen["flawed_runtimes"])
        except (NotObserved, KubeError) as error:
            note_gap(seen, f"{kind.kind} in {namespace}", error)
            return None

    if compared := stand_ins(run, run.namespaces, also=lambda each: _as_admitted(run, each)):
        seen["compared"] = compared
    wanted = [(kind, each) for each in run.namespaces if each not in compared for kind in kinds]
    done = each_in_background(attempt, wanted, JOBS_AT_ONCE)
    seen["jobs"] = [job for job in done if job]
    if not seen["jobs"] and not seen["incomplete"] and not seen["flawed_runtimes"]:
        raise NotObserved("skipped", ", ".join(sorted(set(seen["untested"].values()))))
    return seen


def _as_admitted(run: Run, namespace: str) -> object:
    """What the dry runs showed there, since a policy engine may single out a namespace by its name alone."""
    try:
        own = [each for each in run.shared(dry_runs) if each["namespace"] == namespace]
    except KubeError:
        return namespace
    return [(sorted(each), each.get("guarded"), each.get("pod")) for each in own]


def _kinds_to_try(run: Run) -> list[Workload]:
    """Not a kind that another operator's jobs run as, since the trial of that operator proves both."""
    operators = run.shared(find_operators)
    covered = {child for kind in workloads.OPERATOR_KINDS if kind.operator in operators for child in kind.children()}
    return [kind for kind in tried_kinds(run) if kind not in covered]


def _try(
    run: Run, kind: Workload, namespace: str, placement: Placement, flawed_runtimes: list[RuntimeRecord]
) -> SmokeJob[Regression] | None:
    if kind.uses_runtime:
        runtime = runtimes.required(run, namespace)
        if runtime.flaw:
            flawed_runtimes.append(runtimes.describe(run, runtime, namespace))
            return None
        placement = place(run, SMALL, runtimes.allowed_nodes(run, runtime))
    role = kind.kind.lower()
    template = trial_jobs.small_template(run, kind, run.space(namespace).labels(role), placement)
    if pause := trial_jobs.seconds_for_policies(run, namespace):
        template["spec"]["containers"][0]["env"].append({"name": POLICY_VARIABLE, "value": str(pause)})
    job = launch(run, kind, template, namespace=namespace, role=role, one_node=placement.is_one_node, pause=pause)
    if results(job):
        run.space(namespace).release(role)
    return job


def summarize(seen: Trials) -> str:
    trained = [job for job in seen["jobs"] if results(job)]
    summary = f"{len(trained)} of {counted(len(seen['jobs']), 'job')} trained"
    if trained:
        summary += f": {listed(sorted(set(map(kind_name, trained))))}"
    return summary + describe_flaws(seen)


TRIALS = Check(
    id="operator.jobs",
    statement="every operator trains a job in every namespace",
    observe=observe,
    summarize=summarize,
    rights=TO_LAUNCH,
    order=2,
    needs=("network.pairs", "dns.names", "dns.headless"),
    has_trained=lambda seen: any(map(results, seen["jobs"])),
)
SMOKE_JOBS.include(TRIALS, part=lambda seen: seen)
SCHEDULED.include(TRIALS, part=unscheduled)


def outcomes_in(snapshot: Snapshot, namespace: str) -> list[bool]:
    """For each trial in the namespace, or in the one that stood for it, whose ranks all started: whether it trained."""
    if not (seen := TRIALS.seen(snapshot)):
        return []
    tried = seen.get("compared", {}).get(namespace, namespace)
    own = [job for job in seen["jobs"] if namespace_of(job) == tried]
    return [bool(results(job)) for job in own if ranks(job) and not unstarted(job)]
