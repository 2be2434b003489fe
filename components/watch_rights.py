"""The installed watcher's roles, made from the rights that `seatrial rbac` prints."""

from collections.abc import Iterable, Sequence

from pulumi_kubernetes.rbac.v1 import PolicyRuleArgs

from seatrial.checks.engine.rights import TEAMS, Right, merged
from seatrial.checks.watch.roles import to_check, to_watch
from seatrial.components.access import PolicyRule
from seatrial.products.watcher import NAME, NAMESPACE
from seatrial.settings import Settings

Roles = dict[tuple[str, str], list[PolicyRule]]  # by name and namespace, which is empty for a ClusterRole


class UrlRule(PolicyRule):
    """Its resources are paths of the API server, such as /metrics."""

    def arguments(self) -> PolicyRuleArgs:
        return PolicyRuleArgs(non_resource_urls=self.resources.split(), verbs=self.verbs.split())


def roles(settings: Settings) -> Roles:
    watch = settings.watch
    made = _placed(NAME, to_watch(everywhere=watch.all_namespaces), watch.followed(settings.teams))
    if watch.check_every:  # it may start pods only where the check runs, however many namespaces are followed
        rights = [right for right in to_check() if settings.registry.installed or not right.is_for_registry]
        made |= _placed(f"{NAME}-check", rights, sorted(settings.teams) or [NAMESPACE])
    return made


def _placed(role: str, rights: Iterable[Right], teams: Sequence[str]) -> Roles:
    made: Roles = {}
    for right in merged(rights):
        kind = UrlRule if right.resources.startswith("/") else PolicyRule
        for place in teams if right.where == TEAMS else [right.where]:
            made.setdefault((role, place), []).append(kind(right.group, right.resources, right.verbs, right.names))
    return made
