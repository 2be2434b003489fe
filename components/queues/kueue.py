"""Kueue's controller, as the table from which `Controller` installs it."""

import json
import string
from collections.abc import Collection, Sequence

from seatrial import products
from seatrial.components.access import MANAGE, READ, PolicyRule
from seatrial.components.controller import ControllerSpec, Process
from seatrial.components.pods import FILES_FOLDER
from seatrial.components.queues import admission, kinds
from seatrial.components.queues.objects import COUNTED
from seatrial.kube import Object, Resource
from seatrial.products.kueue import GROUP
from seatrial.settings import Settings

NAME, NAMESPACE = "kueue-controller-manager", products.kueue.PRODUCT.namespace
CERTIFICATE_FOLDER = "/etc/kueue/metrics/certs"  # its metrics server knows no other
NO_NAMESPACE = "seatrial-no-team"  # a selector's list may not be empty
WRITTEN = "admissionchecks clusterqueues cohorts localqueues workloads"
RULES = [
    PolicyRule(GROUP, WRITTEN, MANAGE),
    PolicyRule(GROUP, " ".join(f"{plural}/status" for plural in WRITTEN.split()), "get patch update"),
    PolicyRule(GROUP, "multikueueclusters/status", "get patch update"),
    PolicyRule(GROUP, "admissionchecks/finalizers clusterqueues/finalizers localqueues/finalizers", "update"),
    PolicyRule(GROUP, "resourceflavors/finalizers topologies/finalizers workloads/finalizers", "update"),
    PolicyRule(GROUP, "multikueueclusters multikueueconfigs provisioningrequestconfigs workloadpriorityclasses", READ),
    PolicyRule(GROUP, "resourceflavors topologies", f"update {READ}"),
    PolicyRule("", "events", "create patch update watch"),
    PolicyRule("", "limitranges namespaces nodes", READ),
    PolicyRule("", "pods", f"delete patch update {READ}"),
    PolicyRule("", "pods/finalizers", "get update"),
    PolicyRule("", "pods/status", "get patch"),
    PolicyRule("node.k8s.io", "runtimeclasses", READ),
    PolicyRule("scheduling.k8s.io", "priorityclasses", READ),
    # Where the cluster autoscaler serves this kind, Kueue watches it unasked.
    PolicyRule("autoscaling.x-k8s.io", "provisioningrequests", MANAGE),
    PolicyRule("autoscaling.x-k8s.io", "provisioningrequests/status", "get"),
    PolicyRule("", "podtemplates", f"create delete update {READ}"),
    # It follows a pod's owners through every kind that it knows, whether or not it queues that kind.
    PolicyRule("apps", "deployments replicasets statefulsets", READ),
    PolicyRule("jobset.x-k8s.io", "jobsets", READ),
    PolicyRule("kubeflow.org", "jaxjobs mpijobs paddlejobs pytorchjobs tfjobs xgboostjobs", READ),
    PolicyRule("leaderworkerset.x-k8s.io", "leaderworkersets", READ),
    PolicyRule("ray.io", "rayclusters rayjobs rayservices", READ),
    PolicyRule("sparkoperator.k8s.io", "sparkapplications", READ),
    PolicyRule("trainer.kubeflow.org", "clustertrainingruntimes trainingruntimes trainjobs", READ),
    PolicyRule("workload.codeflare.dev", "appwrappers", READ),
    # For its metrics.
    PolicyRule("authentication.k8s.io", "tokenreviews", "create"),
    PolicyRule("authorization.k8s.io", "subjectaccessreviews", "create"),
]


def spec(settings: Settings, former_teams: Collection[str] = ()) -> ControllerSpec:
    """A former team's jobs are followed to their end, or they would hold their quota for ever."""
    queued = kinds.queued(settings)
    config = _config(settings, queued, sorted({*settings.teams, *former_teams}))
    return ControllerSpec(
        name=NAME,
        namespace=NAMESPACE,
        image=products.kueue.IMAGE,
        processes=[Process("manager", ["/manager", f"--config={FILES_FOLDER}/config.yaml"])],
        files={"config.yaml": json.dumps(config).encode()},
        crds=products.kueue.CRDS,
        rules=[*RULES, *(rule for kind in queued for rule in _to_queue(kind))],
        local_rules=[PolicyRule("coordination.k8s.io", "leases", MANAGE), PolicyRule("", "secrets", READ)],
        webhooks=admission.configurations(queued, sorted(settings.teams)),
        certificate_folder=CERTIFICATE_FOLDER,
    )


def _to_queue(kind: Resource) -> list[PolicyRule]:
    return [
        PolicyRule(kind.group, kind.plural, f"patch update {READ}"),
        PolicyRule(kind.group, f"{kind.plural}/finalizers", "get update"),
        PolicyRule(kind.group, f"{kind.plural}/status", "get patch update"),
    ]


def _config(settings: Settings, queued: Sequence[Resource], namespaces: Sequence[str]) -> Object:
    """`manageJobsWithoutQueueName` stays off: it would suspend every job that is older than Kueue."""
    managed = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces or [NO_NAMESPACE]}
    config: Object = {
        "apiVersion": f"config.{products.kueue.API_VERSION}",
        "kind": "Configuration",
        "namespace": NAMESPACE,
        "leaderElection": {"leaderElect": True},
        "internalCertManagement": {"enable": False},
        "webhook": {"certDir": CERTIFICATE_FOLDER},
        "controller": {"groupKindConcurrency": dict.fromkeys(("Job.batch", "Pod", f"Workload.{GROUP}"), 5)},
        "clientConnection": {"qps": 50, "burst": 100},
        "featureGates": {"VisibilityOnDemand": False},  # its APIService would break discovery while Kueue is down
        "integrations": {"frameworks": ["pod", *(f"{kind.group}/{kind.kind.lower()}" for kind in queued)]},
        "managedJobsNamespaceSelector": {"matchExpressions": [managed]},
        "resources": {"excludeResourcePrefixes": prefixes_of_all_but(COUNTED)},
    }
    if minutes := settings.queues.start_minutes:
        # A job that has started once is left to its operator.
        config["waitForPodsReady"] = {"timeout": f"{minutes}m", "recoveryTimeout": "0s", "blockAdmission": False}
    return config


def prefixes_of_all_but(names: Collection[str]) -> list[str]:
    """Kueue never admits a job that asks for a resource without a quota, such as RDMA, unless a prefix excludes it.

    It takes no list of what to count. So these are all the ways in which a name can part from each of `names`.
    """
    stems = {name[:length] for name in names for length in range(len(name) + 1)}
    in_domain = f"{string.ascii_lowercase}{string.digits}-./"
    after_slash = f"{string.ascii_letters}{string.digits}-._"
    longer = {stem + letter for stem in stems for letter in (after_slash if "/" in stem else in_domain)}
    return sorted(longer - stems)
