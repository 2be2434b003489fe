"""A namespace as a careful administrator sets it up: a policy that demands a label, a LimitRange and a quota."""

from contextlib import contextmanager

from seatrial.kube import ADMISSION_POLICIES, ADMISSION_POLICY_BINDINGS, LIMIT_RANGES, NAMESPACES, QUOTAS
from seatrial.lab.faults import submits
from seatrial.lab.state import Lab
from tests.support import eventually

NAMESPACE, POLICY, LABEL = "research", "name-a-cost-center", "cost-center"
MESSAGE = f"every workload needs the label {LABEL}"
BOUNDS = {
    "type": "Container",
    "min": {"cpu": "50m", "memory": "48Mi"},
    "max": {"cpu": "1", "memory": "3Gi"},
    "maxLimitRequestRatio": {"cpu": "10"},
    "defaultRequest": {"cpu": "50m", "memory": "64Mi"},
    "default": {"cpu": "250m", "memory": "128Mi"},
}
HARD = {"requests.cpu": "3", "limits.cpu": "6", "limits.memory": "12Gi", "pods": "30", "count/jobs.batch": "10"}


def _policy():
    groups = ["", "batch", "kubeflow.org", "trainer.kubeflow.org", "jobset.x-k8s.io"]
    resources = ["pods", "jobs", "jobsets", "mpijobs", "pytorchjobs", "trainjobs"]
    rule = {"apiGroups": groups, "apiVersions": ["*"], "operations": ["CREATE"], "resources": resources}
    # No MPIJob can put a label on the Job of its launcher.
    launchers = "object.kind == 'Job' && object.metadata.name.endsWith('-launcher')"
    expression = f"({launchers}) || (has(object.metadata.labels) && '{LABEL}' in object.metadata.labels)"
    return {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": expression, "message": MESSAGE}],
    }


@contextmanager
def strict_namespace():
    kube, own = Lab().kube, {"metadata": {"name": "limits", "namespace": NAMESPACE}}
    only_here = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": NAMESPACE}}}
    binding = {"policyName": POLICY, "validationActions": ["Deny"], "matchResources": only_here}
    try:
        kube.create({**NAMESPACES.header, "metadata": {"name": NAMESPACE}})
        kube.create({**LIMIT_RANGES.header, **own, "spec": {"limits": [BOUNDS]}})
        kube.create({**QUOTAS.header, **own, "spec": {"hard": HARD}})
        kube.create({**ADMISSION_POLICIES.header, "metadata": {"name": POLICY}, "spec": _policy()})
        kube.create({**ADMISSION_POLICY_BINDINGS.header, "metadata": {"name": POLICY}, "spec": binding})
        labelled = submits.pod(NAMESPACE)
        labelled["metadata"]["labels"] = {LABEL: "1"}
        eventually(lambda: MESSAGE in submits.refusal(kube, submits.pod(NAMESPACE)))
        eventually(lambda: submits.admitted(kube, labelled))
        yield
    finally:
        kube.delete(ADMISSION_POLICY_BINDINGS, POLICY)
        kube.delete(ADMISSION_POLICIES, POLICY)
        kube.delete(NAMESPACES, NAMESPACE)


def assert_asks_for(report, *flags):
    assert [finding["id"] for finding in report["findings"]] == ["cluster.flags-needed"], report
    (finding,) = report["findings"]
    assert POLICY in finding["summary"]
    assert MESSAGE in " ".join(finding["evidence"])
    for flag in (f"--label {LABEL}=VALUE", *flags):
        assert flag in finding["fix"]
