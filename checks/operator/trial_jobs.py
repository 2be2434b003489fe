"""A small two-rank job of any kind, as a user would submit it: with no mesh opt-out."""

from seatrial import products, workloads
from seatrial.checks.harness import reads
from seatrial.checks.harness.network_policies import CALICO_POLICIES, CILIUM_POLICIES
from seatrial.checks.harness.placement import Placement
from seatrial.checks.harness.pod_specs import probe_command, probe_pod
from seatrial.checks.harness.run import Run
from seatrial.kube import Object, Resource
from seatrial.threads import each_in_background
from seatrial.workloads import Workload
from seatrial.workloads.trainer import TRAINING_CONTAINER

# Every kind of which `check` may submit or dry-run a job.
TRIAL_KINDS = [kind for kind in workloads.OPERATOR_KINDS if kind.trial_order]
# One kind of each family of network policies beside Kubernetes' own. Some are cluster-wide, and hidden from a team.
OTHER_POLICIES = (
    CALICO_POLICIES,
    CILIUM_POLICIES,
    Resource("crd.antrea.io/v1beta1", "ClusterNetworkPolicy", "clusternetworkpolicies"),
    Resource("policy.networking.k8s.io/v1alpha1", "AdminNetworkPolicy", "adminnetworkpolicies"),
    Resource("policy.networking.k8s.io/v1alpha2", "ClusterNetworkPolicy", "clusternetworkpolicies"),
)


def container_of(kind: Workload) -> str:
    return kind.container or TRAINING_CONTAINER


def small_template(run: Run, kind: Workload, labels: dict[str, str], placement: Placement) -> Object:
    pod = probe_pod(run.name, run.image(products.python.IMAGE), "rank", {}, run.patience)
    pod["containers"][0]["name"] = container_of(kind)
    if not kind.places_pods:
        pod |= placement.for_pods(labels)
    return {"metadata": {"labels": labels}, "spec": pod}


def seconds_for_policies(run: Run, namespace: str) -> float:
    """For which the ranks wait, if a policy may limit their egress. Some CNIs apply it only once a pod runs."""
    policies = run.shared(reads.policies, namespace)
    may_limit = policies is None or any("Egress" in policy["spec"]["policyTypes"] for policy in policies)
    if may_limit or run.shared(_has_other_policies):
        return run.patience.new_policy
    return 0


def _has_other_policies(run: Run) -> bool:
    return any(each_in_background(run.kube.serves, OTHER_POLICIES))


def body(kind: Workload, template: Object) -> Object:
    """Not for a kind that takes its pods from a runtime."""
    spec = kind.trial_spec(template, lambda rank: probe_command("rank", {"mpi_rank": rank}))
    return {**kind.header, "spec": spec}


def is_by_admission(refusal: str) -> bool:
    """Whether a webhook or a policy refused a request, as opposed to RBAC or a quota."""
    return any(words in refusal for words in ("admission webhook", "AdmissionPolicy", "violates PodSecurity"))
