"""The least rights that the checks need. A lab test runs them under exactly these."""

from dataclasses import dataclass

from seatrial import facts, jobs
from seatrial.checks.observers.inventory import CILIUM_CONFIG, FLANNEL_CONFIG
from seatrial.kube import Object
from seatrial.names import PULL_SECRET, REGISTRY, REGISTRY_NAMESPACE

CLUSTER, TEAMS = "", "*"  # beside the names of namespaces, where a right holds


@dataclass(frozen=True)
class Right:
    where: str
    group: str
    resources: str
    verbs: str
    name: str = ""

    @property
    def rule(self) -> Object:
        if self.resources.startswith("/"):
            return {"nonResourceURLs": [self.resources], "verbs": self.verbs.split()}
        named = {"resourceNames": self.name.split()} if self.name else {}
        return {"apiGroups": [self.group], "resources": self.resources.split(), **named, "verbs": self.verbs.split()}


def _plurals(kinds: list[jobs.JobKind]) -> dict[str, str]:
    return {
        g: " ".join(sorted({kind.plural for kind in kinds if kind.group == g}))
        for g in sorted({k.group for k in kinds})
    }


def to_read() -> list[Right]:
    return [
        Right(CLUSTER, "", "nodes pods", "list"),
        Right(CLUSTER, "", "namespaces services", "get"),
        Right(
            CLUSTER,
            "admissionregistration.k8s.io",
            "mutatingwebhookconfigurations validatingwebhookconfigurations",
            "list",
        ),
        Right(CLUSTER, "apps", "daemonsets deployments", "list"),
        Right(CLUSTER, "discovery.k8s.io", "endpointslices", "list"),
        Right(CLUSTER, "networking.k8s.io", "servicecidrs", "list"),
        Right(CLUSTER, "", "configmaps", "get", facts.NAME),
        Right(CLUSTER, "", "configmaps", "get", f"{CILIUM_CONFIG} {FLANNEL_CONFIG}"),
        Right("kube-system", "", "pods/log", "get"),  # why CoreDNS or the device plugin fails
        Right(TEAMS, "", "persistentvolumeclaims", "list"),
        # What the stack declared, to see whether it has drifted
        Right(TEAMS, "", "limitranges resourcequotas", "get"),
        Right(TEAMS, "networking.k8s.io", "networkpolicies", "get"),
        Right(TEAMS, "rbac.authorization.k8s.io", "rolebindings roles", "get"),
        *(Right(TEAMS, group, plurals, "list") for group, plurals in _plurals(list(jobs.KINDS)).items()),
    ]


def to_probe() -> list[Right]:
    from seatrial.checks.observers.job_specs import TRIED_BY

    tried = [kind for kinds in TRIED_BY.values() for kind in kinds]
    return [
        Right(CLUSTER, "storage.k8s.io", "storageclasses", "get list"),
        Right(CLUSTER, "", "/metrics", "get"),  # whether a webhook that fails open answers
        Right("kube-system", "", "services", "list"),
        Right(TEAMS, "", "persistentvolumeclaims pods", "create delete watch"),
        Right(TEAMS, "", "configmaps", "create delete"),
        Right(TEAMS, "", "services", "create delete list"),
        Right(TEAMS, "", "pods/exec", "create get"),
        Right(TEAMS, "", "pods/log", "get"),
        Right(TEAMS, "", "events", "list"),
        Right(TEAMS, "", "resourcequotas", "list watch"),
        Right(TEAMS, "batch", "jobs", "create delete list patch"),
        Right(TEAMS, "discovery.k8s.io", "endpointslices", "watch"),
        Right(TEAMS, "networking.k8s.io", "networkpolicies", "create delete list"),
        *(Right(TEAMS, group, plurals, "create delete get") for group, plurals in _plurals(tried).items()),
        Right(TEAMS, jobs.TRAIN_JOB.group, "trainingruntimes", "create delete list"),
        Right(CLUSTER, jobs.TRAIN_JOB.group, "clustertrainingruntimes", "get list"),
    ]


def to_diagnose() -> list[Right]:
    """What `why` needs in a job's namespace. With `to_read` too, it follows a cause into the platform."""
    return [
        Right(TEAMS, "", "events pods resourcequotas serviceaccounts", "list"),
        Right(TEAMS, "", "namespaces pods pods/log", "get"),
        Right(TEAMS, "networking.k8s.io", "networkpolicies", "list"),
        Right(TEAMS, "kueue.x-k8s.io", "workloads", "list"),
        Right(TEAMS, "scheduling.volcano.sh", "podgroups", "list"),
        Right("kube-system", "", "services", "list"),
        *(Right(TEAMS, group, plurals, "get") for group, plurals in _plurals(list(jobs.KINDS)).items()),
        *(Right(TEAMS, kind.group, kind.plural, "list") for kind in jobs.UNREAD_KINDS),
        Right(TEAMS, "batch", "jobs", "list"),
    ]


def to_submit() -> list[Right]:
    """A dry run needs the right to do it for real."""
    return [
        Right(CLUSTER, "", "nodes pods", "list"),
        Right(CLUSTER, jobs.TRAIN_JOB.group, "clustertrainingruntimes", "get"),
        Right(TEAMS, jobs.TRAIN_JOB.group, "trainingruntimes", "get"),
        Right(TEAMS, "", "namespaces", "get"),
        Right(TEAMS, "", "resourcequotas", "list"),
        Right(TEAMS, "", "pods", "create"),
        *(Right(TEAMS, group, plurals, "create") for group, plurals in _plurals(list(jobs.KINDS)).items()),
    ]


def to_push() -> list[Right]:
    return [
        Right(TEAMS, "", "secrets", "get", PULL_SECRET),
        Right(REGISTRY_NAMESPACE, "apps", "deployments", "get", REGISTRY),
        Right(REGISTRY_NAMESPACE, "", "pods/portforward", "create get"),
    ]
