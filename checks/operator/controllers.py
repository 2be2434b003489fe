"""Operators that are absent, down, or started with a flag that keeps them from running a job."""

from collections.abc import Iterator

from typing_extensions import TypedDict

from seatrial.checks.engine.check import Check
from seatrial.checks.engine.links import CLUSTER, Link, Loss, on_nodes
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness import reads
from seatrial.checks.harness.run import NotObserved, Run
from seatrial.checks.operator.commands import remove_flags, remove_variable
from seatrial.checks.operator.discovery import (
    CONTROLLER_PRODUCTS,
    GANG_FLAGS,
    KUEUE,
    SCHEME_FLAG,
    SCOPE_FLAGS,
    TO_FIND_OPERATORS,
    Deployment,
    Flag,
    Operator,
    find_kueue,
    find_operators,
    is_running,
    watches,
)
from seatrial.checks.report.commands import scale_command
from seatrial.checks.report.wording import at_most, listed
from seatrial.products.training_operator import SCOPE_VARIABLE
from seatrial.workloads import MPI, MPI_V1, Workload

# Two operators have a version of MPIJob. The older one is also the only operator that can be told which kinds to run.
TRAINING_OPERATOR, MPI_OPERATOR = MPI_V1.operator, MPI.operator


class Controllers(TypedDict):
    operators: dict[str, Operator]  # by their names in the settings
    namespaces: list[str]  # those that they must watch
    incomplete: dict[str, str]


def observe(run: Run) -> Controllers:
    """Reads the Deployment of each operator and of Kueue: whether it is ready, which namespaces it watches, and what
    its flags need."""
    operators = dict(run.shared(find_operators))
    if kueue := find_kueue(run):
        operators[KUEUE] = kueue
    if not operators:
        raise NotObserved("skipped", "the cluster has no training operator")
    incomplete = {}
    if run.shared(reads.deployments) is None:
        incomplete["their Deployments"] = "we may not list them"
    return {"operators": operators, "namespaces": run.namespaces, "incomplete": incomplete}


def summarize(seen: Controllers) -> str:
    return ", ".join(_title(name) for name in seen["operators"])


CONTROLLERS = Check(
    id="operator.controllers",
    statement="every operator runs, and watches every namespace",
    observe=observe,
    summarize=summarize,
    rights=TO_FIND_OPERATORS,
    only_reads=True,
    order=1,
)


def has_no_deployment(seen: Controllers, operator: str) -> bool:
    """False if we were not allowed to look."""
    return not seen["incomplete"] and not _deployments(seen, operator)


def why_ignored(seen: Controllers, kind: Workload) -> list[str]:
    """Evidence that the kind's operator is told to leave it alone. Empty if it is not."""
    if kind.operator == TRAINING_OPERATOR and kind.kind in _ignored_kinds(seen):
        claim = _kinds_are_ignored(seen)
        return [claim.summary, *claim.evidence]
    return []


def _title(operator: str) -> str:
    return CONTROLLER_PRODUCTS[operator].title


def _deployments(seen: Controllers, operator: str) -> list[Deployment]:
    return seen["operators"][operator]["deployments"] if operator in seen["operators"] else []


def _flags(deployment: Deployment, *names: str) -> list[Flag]:
    return [flag for flag in deployment["flags"] if flag["name"] in names]


def _server(deployment: Deployment) -> Link:
    return Link(Loss.SERVER, f"namespace/{deployment['namespace']}/deployment/{deployment['name']}")


@CONTROLLERS.rule("operator.not-installed")
def not_installed(seen: Controllers, snapshot: Snapshot) -> Iterator[Claim]:
    """The stack has an operator, and the cluster does not know its job kinds."""
    for name, operator in seen["operators"].items():
        if not operator["kinds"]:
            setting = "queues" if name == KUEUE else f"operators.{name}"
            yield Claim(
                subject=f"operator/{name}",
                summary=f"{_title(name)} is not installed, or its CRDs are missing.",
                evidence=["the stack names it, and the API server serves none of its kinds in the right version"],
                fix=f"Set seatrial:{setting} to `install`, and run `seatrial up`.",
                confidence="certain",
                takes=[Loss.CONTROLLER, Loss.SERVER, Loss.PREREQUISITES],
                # Nothing can be installed on a cluster that starts no pods.
                lacks=[Loss.DEFINITIONS, *Loss.NEW_PODS.on(CLUSTER)],
            )


@CONTROLLERS.rule("operator.down")
def down(seen: Controllers, snapshot: Snapshot) -> Iterator[Claim]:
    """The Deployment of an operator or of Kueue has no ready pod. Jobs are refused, or get no pods or status."""
    for operator in seen["operators"]:
        deployments = _deployments(seen, operator)
        if not deployments or any(map(is_running, deployments)):
            continue
        deployment = max(deployments, key=lambda each: each["replicas"])
        name, namespace, pods = deployment["name"], deployment["namespace"], deployment["pods"]
        if deployment["replicas"] == 0:
            evidence = [f"the Deployment {name} in {namespace} is scaled to zero"]
            fix, command = f"Scale {name} up again.", scale_command(namespace, name)
            lacks = []
        else:
            troubles = at_most(f"its pod {pod['name']} is {pod['trouble']}" for pod in pods)
            evidence = [f"the Deployment {name} in {namespace} has no ready pod", *troubles]
            fix, command = f"Get a pod of {name} in {namespace} Ready, or undo the last change to it.", None
            lacks = on_nodes((pod["node"] for pod in pods), Loss.NEW_PODS)
        yield Claim(
            subject=f"operator/{operator}",
            summary=f"{_title(operator)} is not running.",
            evidence=evidence,
            fix=fix,
            fix_command=command,
            confidence="certain" if command else "likely",
            takes=[Loss.CONTROLLER, Loss.SERVER, _server(deployment)],
            lacks=[Loss.SERVER, *lacks],
        )


@CONTROLLERS.rule("operator.scoped")
def scoped(seen: Controllers, snapshot: Snapshot) -> Iterator[Claim]:
    """An operator is told to watch only some namespaces, as by --namespace. It ignores jobs elsewhere."""
    for name, operator in seen["operators"].items():
        scopes = {namespace for each in operator["deployments"] for namespace in each["scope"].split(",")}
        unwatched = [at for at in seen["namespaces"] if not any(watches(each, at) for each in operator["deployments"])]
        if not scopes or not unwatched:
            continue
        deployment = operator["deployments"][0]
        if flags := _flags(deployment, *SCOPE_FLAGS):
            setting, command = f"--{flags[-1]['name']}={deployment['scope']}", remove_flags(deployment, flags)
        else:
            setting, command = f"{SCOPE_VARIABLE}={deployment['scope']}", remove_variable(deployment, SCOPE_VARIABLE)
        yield Claim(
            subject=f"operator/{name}",
            summary=f"{_title(name)} watches only {listed(sorted(scopes))}, and ignores jobs in {listed(unwatched)}.",
            evidence=[f"the Deployment {deployment['name']} in {deployment['namespace']} has {setting}"],
            fix=f"Remove {setting}, so that it watches every namespace.",
            fix_command=command if len(operator["deployments"]) == 1 else None,
            confidence="certain",
            takes=[Loss.CONTROLLER],
        )


@CONTROLLERS.rule("operator.gang-api-missing")
def gang_api_missing(seen: Controllers, snapshot: Snapshot) -> Iterator[Claim]:
    """An operator has gang scheduling on, and the cluster does not serve that scheduler's PodGroups."""
    for name, operator in seen["operators"].items():
        for deployment in operator["deployments"]:
            if not deployment["lacks_api"]:
                continue
            flags = _flags(deployment, *GANG_FLAGS)
            subject, setting = f"operator/{name}", f"--{flags[-1]['name']}={flags[-1]['value']}"
            yield Claim(
                subject=subject,
                summary=f"{_title(name)} has gang scheduling on, and that scheduler is not installed.",
                evidence=[
                    f"{deployment['name']} has {setting}",
                    f"the API server serves no PodGroup in {deployment['lacks_api']}",
                ],
                fix=f"Install the scheduler, or remove {setting}.",
                fix_command=remove_flags(deployment, flags),
                confidence="certain",
                takes=[Loss.CONTROLLER, Loss.SERVER, Loss.PREREQUISITES, _server(deployment), Loss.SCHEDULING],
            )


@CONTROLLERS.rule("operator.mpijobs-contested")
def mpijobs_contested(seen: Controllers, snapshot: Snapshot) -> Iterator[Claim]:
    """Training Operator and MPI Operator both claim MPIJob. One of them crashes, or a job gets two launchers."""
    if not any(each["replicas"] for each in _deployments(seen, MPI_OPERATOR)):
        return
    older, newer, scheme = _title(TRAINING_OPERATOR), _title(MPI_OPERATOR), MPI.kind.lower()
    both = (f"operator/{MPI_OPERATOR}", f"operator/{TRAINING_OPERATOR}")
    for deployment in _deployments(seen, TRAINING_OPERATOR):
        flags = _flags(deployment, SCHEME_FLAG)
        mpi_flags = [flag for flag in flags if flag["value"].lower() == scheme]
        if not deployment["replicas"] or (flags and not mpi_flags):
            continue
        setting = f"--{SCHEME_FLAG}={scheme}" if flags else f"no --{SCHEME_FLAG}, so it runs every kind"
        yield Claim(
            subject=f"operator/{TRAINING_OPERATOR}",
            summary=f"{older} and {newer} both claim {MPI.plural}.{MPI.group}.",
            evidence=[
                f"{deployment['name']} has {setting}",
                f"{newer} runs too, and each needs its own version of that CRD",
            ],
            fix=f"Give {older} one --{SCHEME_FLAG} for each kind but {scheme}, and keep {newer}'s CRD.",
            # With its last such flag removed, it would run every kind again.
            fix_command=remove_flags(deployment, mpi_flags) if len(mpi_flags) < len(flags) else None,
            confidence="certain",
            takes=[Loss.CONTROLLER, *Loss.SERVER.on(*both), *Loss.PREREQUISITES.on(*both), *Loss.DEFINITIONS.on(*both)],
        )


@CONTROLLERS.rule("operator.kind-ignored")
def kind_ignored(seen: Controllers, snapshot: Snapshot) -> Iterator[Claim]:
    """The cluster accepts a job kind in kubeflow.org/v1, and Training Operator is told to leave it alone. A warning."""
    if _ignored_kinds(seen):
        yield _kinds_are_ignored(seen)


def _schemes(deployment: Deployment) -> list[str]:
    """The kinds that it runs, in lower case. Empty for all."""
    return [flag["value"].lower() for flag in _flags(deployment, SCHEME_FLAG)]


def _ignored_kinds(seen: Controllers) -> list[str]:
    schemes = [_schemes(each) for each in _deployments(seen, TRAINING_OPERATOR)]
    if not schemes or not all(schemes):
        return []
    served = seen["operators"][TRAINING_OPERATOR]["kinds"]
    return [kind for kind in served if not any(kind.lower() in enabled for enabled in schemes)]


def _kinds_are_ignored(seen: Controllers) -> Claim:
    enabled, ignored = _schemes(_deployments(seen, TRAINING_OPERATOR)[0]), listed(_ignored_kinds(seen))
    return Claim(
        subject=f"operator/{TRAINING_OPERATOR}",
        summary=f"The API server accepts {ignored} in {MPI_V1.api_version}, and no controller runs such jobs.",
        evidence=[f"{_title(TRAINING_OPERATOR)} has --{SCHEME_FLAG} only for {', '.join(enabled)}"],
        fix="Stop serving that version in the kind's CRD, or enable the kind. "
        f"{_title(MPI_OPERATOR)} runs only {MPI.api_version}.",
        confidence="certain",
        severity="warning",
        takes=[Loss.CONTROLLER],
    )
