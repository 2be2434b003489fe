"""Finds the training operators, and reads how each one's Deployment starts it."""

import re

from typing_extensions import TypedDict

from seatrial import products, workloads
from seatrial.checks.engine.rights import CLUSTER, Right
from seatrial.checks.harness import kueue, reads
from seatrial.checks.harness.pod_records import PodState
from seatrial.checks.harness.run import Run
from seatrial.kube import VOLCANO_GROUPS, Object, Resource
from seatrial.kube.objects import is_called, name_of
from seatrial.products.training_operator import SCOPE_VARIABLE
from seatrial.workloads import Workload

KUEUE = "kueue"  # no training operator, but no job in its queues starts without it
CONTROLLER_PRODUCTS = {**products.OPERATORS, KUEUE: products.kueue.PRODUCT}
SCOPE_FLAG, KUBERAY_SCOPE_FLAG = "namespace", "watch-namespace"
SCOPE_FLAGS = (SCOPE_FLAG, KUBERAY_SCOPE_FLAG)
SCHEME_FLAG = "enable-scheme"  # given once for each kind that the operator is to run
GANG_FLAGS = ("gang-scheduler-name", "gang-scheduling", "batch-scheduler")
OTHER_SCHEDULERS = ("default", "yunikorn", "kai-scheduler")  # of KubeRay; these need neither kind of PodGroup
PLUGIN_GROUPS = Resource("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups")
TO_FIND_OPERATORS = (Right(where=CLUSTER, group="apps", resources="deployments", verbs="list"),)


class Flag(TypedDict):
    name: str
    value: str
    word: str  # its first word, as written
    places: list[str]  # of its one or two words in the container, as "args/2"


class Deployment(TypedDict):
    name: str
    namespace: str
    replicas: int
    ready: int
    pods: list[PodState]
    flags: list[Flag]
    scope: str  # the only namespaces that it watches, with commas between them; empty for all
    lacks_api: str  # the API version of the PodGroups that it needs, if the cluster does not serve it


class Operator(TypedDict):
    kinds: list[str]  # those of its kinds that the API server serves
    deployments: list[Deployment]


def find_operators(run: Run) -> dict[str, Operator]:
    """By their names in the settings. Call it through `run.shared`."""
    served, parts = run.shared(reads.served_kinds), run.settings.operators.by_name()
    found: dict[str, Operator] = {}
    for name, part in parts.items():
        deployments = deployments_of(run, name)
        kinds = [kind.kind for kind in served if kind.operator == name]
        # CRDs outlive an operator that a stack has dropped, and that is no fault.
        is_left_over = not deployments and any(each.present for each in parts.values())
        if part.present or (kinds and not is_left_over):
            found[name] = {"kinds": kinds, "deployments": [_describe(run, each, name) for each in deployments]}
    return found


def find_kueue(run: Run) -> Operator | None:
    """None unless the stack has it, or it has both its CRDs and a Deployment."""
    deployments = [_describe(run, each, KUEUE) for each in deployments_of(run, KUEUE)]
    if not deployments and not run.settings.queues.present:
        return None
    kinds = [kueue.LOCAL_QUEUES[0].kind] if kueue.served(run.kube, kueue.LOCAL_QUEUES) else []
    return {"kinds": kinds, "deployments": deployments} if kinds or run.settings.queues.present else None


def watches(deployment: Deployment, namespace: str) -> bool:
    return not deployment["scope"] or namespace in deployment["scope"].split(",")


def is_running(deployment: Deployment) -> bool:
    """A Deployment's status lags behind its pods when the controller manager is busy."""
    return deployment["ready"] > 0 or any(not pod["trouble"] for pod in deployment["pods"])


def tried_kinds(run: Run) -> list[Workload]:
    """For each operator, the best served kind by which to try it."""
    served = run.shared(reads.served_kinds)
    tried = []
    for operator in run.shared(find_operators):
        if usable := [kind for kind in workloads.trial_kinds(operator) if kind in served]:
            tried.append(usable[0])
    return tried


def deployments_of(run: Run, operator: str) -> list[Object]:
    pattern = CONTROLLER_PRODUCTS[operator].workload_pattern
    return [each for each in run.shared(reads.deployments) or [] if is_called(each, pattern)]


def _describe(run: Run, deployment: Object, operator: str) -> Deployment:
    namespace = deployment["metadata"]["namespace"]
    container = deployment["spec"]["template"]["spec"]["containers"][0]
    variables = {each["name"]: _value_of(each, namespace) for each in container.get("env", [])}
    flags = _read_flags(container, variables)
    values = {flag["name"]: flag["value"] for flag in flags}  # of a repeated flag, the last counts
    scope = values.get(KUBERAY_SCOPE_FLAG, "")
    if CONTROLLER_PRODUCTS[operator].takes_namespace_scope and not scope:
        scope = values.get(SCOPE_FLAG, variables.get(SCOPE_VARIABLE, ""))
    if "$" in scope:  # a variable that we cannot expand: the trial job will show what it is
        scope = ""
    return {
        "name": name_of(deployment),
        "namespace": namespace,
        "replicas": deployment["spec"]["replicas"],
        "ready": deployment["status"].get("readyReplicas", 0),
        "pods": [reads.state_of(pod) for pod in reads.pods_of(run, deployment)],
        "flags": flags,
        "scope": scope,
        "lacks_api": _missing_gang_api(run, values),
    }


def _missing_gang_api(run: Run, flag_values: dict[str, str]) -> str:
    scheduler = next((flag_values[name] for name in GANG_FLAGS if flag_values.get(name)), None)
    groups = VOLCANO_GROUPS if scheduler == "volcano" else PLUGIN_GROUPS
    if scheduler and scheduler not in OTHER_SCHEDULERS and not run.kube.serves(groups):
        return groups.api_version
    return ""


def _value_of(variable: Object, own_namespace: str) -> str:
    """Empty if it comes from a ConfigMap or a Secret."""
    if variable.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath") == "metadata.namespace":
        return own_namespace
    return variable.get("value") or ""


def _read_flags(container: Object, variables: dict[str, str]) -> list[Flag]:
    """Only those that the rules read, with each $(VARIABLE) expanded."""
    words = [(f"{key}/{at}", word) for key in ("command", "args") for at, word in enumerate(container.get(key, []))]
    flags: list[Flag] = []
    for (place, word), (next_place, next_word) in zip(words, [*words[1:], ("", "")], strict=False):
        name, equals_sign, value = word.lstrip("-").partition("=")
        if not word.startswith("-") or name not in (*SCOPE_FLAGS, SCHEME_FLAG, *GANG_FLAGS):
            continue
        places = [place]
        if not equals_sign:
            value = next_word
            places.append(next_place)
        value = re.sub(r"\$\((\w+)\)", lambda reference: variables.get(reference[1]) or reference[0], value)
        flags.append({"name": name, "value": value, "places": places, "word": word})
    return flags
