"""`seatrial rbac`."""

import hashlib
from enum import StrEnum
from io import StringIO
from typing import Annotated

import typer

from seatrial import facts, stacks, workloads
from seatrial.checks.engine.rights import CLUSTER, TEAMS, TO_GO_DEEP, TO_START, Right, merged
from seatrial.cli.terminal import show_verbatim
from seatrial.errors import UsageError
from seatrial.kube import Object
from seatrial.settings import Settings

API = "rbac.authorization.k8s.io"
MANAGE = "create delete get list patch update watch"
# What a stack can hold. A preview is a dry run of the same writes, so it needs as much.
INSTALLED = {
    "": "configmaps limitranges namespaces persistentvolumeclaims resourcequotas secrets serviceaccounts services",
    "admissionregistration.k8s.io": "mutatingwebhookconfigurations validatingadmissionpolicies "
    "validatingadmissionpolicybindings validatingwebhookconfigurations",
    "apiextensions.k8s.io": "customresourcedefinitions",
    "apps": "daemonsets deployments",
    "kueue.x-k8s.io": "clusterqueues cohorts localqueues resourceflavors workloadpriorityclasses workloads",
    "networking.k8s.io": "networkpolicies",
    API: "clusterrolebindings clusterroles rolebindings roles",
    "trainer.kubeflow.org": "clustertrainingruntimes",
}
AWAITED = {"": "endpoints events nodes pods", "apps": "replicasets statefulsets", "discovery.k8s.io": "endpointslices"}

TO_INSTALL = (
    *(Right(where=CLUSTER, group=group, resources=resources, verbs=MANAGE) for group, resources in INSTALLED.items()),
    *(Right(where=CLUSTER, group=group, resources=names, verbs="get list watch") for group, names in AWAITED.items()),
    Right(where=CLUSTER, group=API, resources="clusterroles roles", verbs="bind escalate"),
    Right(where=CLUSTER, group="storage.k8s.io", resources="storageclasses", verbs="list"),
    # Turning the queues off hands back the jobs and pods that they hold.
    *(
        Right(where=CLUSTER, group=kind.group, resources=kind.plural, verbs="get list patch")
        for kind in (*workloads.OPERATOR_KINDS, workloads.BATCH_JOB)
    ),
    Right(where=CLUSTER, resources="pods", verbs="patch"),
)


class Command(StrEnum):
    CHECK = "check"
    WHY = "why"
    LINT = "lint"
    WATCH = "watch"
    UP = "up"
    PREVIEW = "preview"
    DOWN = "down"


INSTALLING = (Command.UP, Command.PREVIEW, Command.DOWN)


def rbac(
    command: Annotated[Command, typer.Argument(help="The command that the roles are for.")] = Command.CHECK,
    stack: Annotated[
        str | None,
        typer.Option("--stack", "-s", metavar="ENV", help="Grant rights for this stack's teams and registry."),
    ] = None,
    namespaces: Annotated[
        list[str] | None,
        typer.Option("--namespace", "-n", metavar="NAME", help="A namespace to grant rights in. Repeatable."),
    ] = None,
    read_only: Annotated[
        bool, typer.Option("--read-only", help="For `check --read-only`, or `why` with no --probe or -f.")
    ] = False,
    deep: Annotated[
        bool, typer.Option("--deep", help="Add the role for --deep, whose holder can become root on any node.")
    ] = False,
    registry: Annotated[
        bool, typer.Option("--registry", help="Add the roles to test seatrial's registry, as a stack with it does.")
    ] = False,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="For `watch` with no -n, which reads every pod's log.")
    ] = False,
    users: Annotated[
        list[str] | None, typer.Option("--user", metavar="NAME", help="Bind the roles to this user.")
    ] = None,
    groups: Annotated[
        list[str] | None, typer.Option("--group", metavar="NAME", help="Bind the roles to this group.")
    ] = None,
    accounts: Annotated[
        list[str] | None,
        typer.Option("--serviceaccount", metavar="NAMESPACE:NAME", help="Bind the roles to this service account."),
    ] = None,
) -> None:
    """Print the least roles for a command, for `kubectl apply -f -`. It touches no cluster."""
    from ruamel.yaml import YAML

    settings = stacks.load(stack) if stack else Settings()
    if read_only and command not in (Command.CHECK, Command.WHY):
        raise UsageError("--read-only goes only with check and why")
    if deep and (command not in (Command.CHECK, Command.WHY) or read_only):
        raise UsageError("--deep goes only with check and why, and not with --read-only")
    if registry and (command is not Command.CHECK or read_only):
        raise UsageError("--registry goes only with check, and not with --read-only")
    if all_namespaces and (command is not Command.WATCH or namespaces):
        raise UsageError("-A goes only with watch, and not with -n")
    installs = command in INSTALLING
    teams = namespaces or sorted(settings.teams)
    if command is Command.WATCH and not namespaces:
        teams = settings.watch.followed(settings.teams)
        all_namespaces = all_namespaces or settings.watch.all_namespaces
    if not installs and not teams and not all_namespaces:
        ways = "-n, -A" if command is Command.WATCH else "-n"
        raise UsageError(f"name the namespaces to grant rights in: give {ways}, or a --stack that has teams")
    name = f"seatrial-{command}-read-only" if read_only else f"seatrial-{command}"
    if command is Command.WATCH:  # apart from the installed watcher's roles, and from each other
        name = "seatrial-watch-everywhere" if all_namespaces else "seatrial-watch-namespaces"
        show_verbatim("# For --check-every, also apply what `seatrial rbac check` prints.")
    rules: dict[tuple[str, str], list[Object]] = {}
    for right in merged(_rights(command, read_only=read_only, everywhere=all_namespaces)):
        if right.is_for_registry and (command is Command.WHY or not (registry or settings.registry.installed)):
            continue
        # A role's name fixes its rules, so applying it for one grant takes nothing from another.
        role = f"{name}-registry" if right.is_for_registry else name
        places = teams if right.where == TEAMS else [right.where]
        if installs:  # before `up`, the namespaces are not there to hold a role
            places = [CLUSTER]
        for place in places:
            rules.setdefault((role, place), []).append(right.rule)
    if deep:
        for right in TO_GO_DEEP:
            rules.setdefault((f"{name}-deep", right.where), []).append(right.rule)
        show_verbatim(f"# Whoever holds the role {name}-deep can become root on any node: treat it as cluster-admin.")
    subjects = [
        *({"apiGroup": API, "kind": "User", "name": user} for user in users or []),
        *({"apiGroup": API, "kind": "Group", "name": group} for group in groups or []),
        *map(_account, accounts or []),
    ]
    if installs:
        show_verbatim(
            "# Whoever may create roles and webhooks can give themselves any right: treat this as cluster-admin."
        )
    yaml = YAML(typ="safe", pure=True)
    yaml.representer.ignore_aliases = lambda *_: True
    objects = [each for (role, where), own in rules.items() for each in _objects(role, where, own, subjects)]
    yaml.dump_all(objects, text := StringIO())
    show_verbatim(text.getvalue(), end="")


def _rights(command: Command, *, read_only: bool, everywhere: bool) -> list[Right]:
    from seatrial.checks.engine.table import all_checks
    from seatrial.checks.jobs.rights import TO_ASK_NCCL, TO_DIAGNOSE, TO_LOOK_INSIDE, TO_SUBMIT
    from seatrial.checks.watch.roles import to_watch

    if command is Command.WATCH:
        return to_watch(everywhere=everywhere)
    if command is Command.LINT:
        return [*TO_SUBMIT, Right(where=facts.NAMESPACE, resources="configmaps", verbs="get", names=facts.NAME)]
    only_reads = read_only or command in (Command.PREVIEW, Command.DOWN)
    rights = [*TO_START]
    for check in all_checks().values():
        if check.only_reads or not only_reads:
            rights += check.rights
    if command is Command.WHY:
        rights += TO_DIAGNOSE
        if not read_only:
            rights += [*TO_SUBMIT, *TO_ASK_NCCL, *TO_LOOK_INSIDE]
    if command in INSTALLING:
        rights += TO_INSTALL
    return rights


def _account(text: str) -> Object:
    namespace, _, name = text.partition(":")
    if not namespace or not name:
        raise UsageError(f"--serviceaccount takes NAMESPACE:NAME, not {text}")
    return {"kind": "ServiceAccount", "namespace": namespace, "name": name}


def _objects(name: str, namespace: str, rules: list[Object], subjects: list[Object]) -> list[Object]:
    kind = "Role" if namespace else "ClusterRole"

    def header(own_kind: str, own_name: str) -> Object:
        metadata = {"name": own_name} | ({"namespace": namespace} if namespace else {})
        return {"apiVersion": f"{API}/v1", "kind": own_kind, "metadata": metadata}

    role = {"roleRef": {"apiGroup": API, "kind": kind, "name": name}}
    bindings = (header(f"{kind}Binding", f"{name}-{_mark(each)}") | role | {"subjects": [each]} for each in subjects)
    return [header(kind, name) | {"rules": rules}, *bindings]


def _mark(subject: Object) -> str:
    """Each has bindings of its own. A hash, since a user's name may hold what an object's may not."""
    return hashlib.sha256(repr(sorted(subject.items())).encode()).hexdigest()[:8]
