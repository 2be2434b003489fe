"""Our tables of rights and webhooks against upstream's. Every difference is listed here, with its reason."""

from functools import cache
from itertools import product

import pytest
import yaml

from seatrial.components import flannel, operators, webhooks
from seatrial.components.access import MANAGE, READ, PolicyRule
from seatrial.lab.build import golang, runner
from seatrial.lab.build.programs import PLATFORM
from seatrial.lab.build.steps import Step
from seatrial.settings import Settings
from tests.support import UPSTREAM, needs_upstream

NO_GANG = "we give it no gang scheduler"
OUR_CERTIFICATE = "we issue its certificate, so it writes no caBundle"
UNCALLED = "its code makes no such call"

# Rights that upstream grants and we do not.
DROPPED = {
    "trainingOperator": {},
    "mpi": {
        PolicyRule("apiextensions.k8s.io", "customresourcedefinitions", "create get"): "we install its CRD",
        PolicyRule("", "pods/exec", "create"): "only v1 launchers exec; v2beta1 uses ssh",
        PolicyRule("", "endpoints", "create get update"): "its leader's lock is a lease",
        **{
            PolicyRule(group, "podgroups queues", MANAGE): NO_GANG
            for group in ("scheduling.incubator.k8s.io", "scheduling.sigs.dev", "scheduling.volcano.sh")
        },
        PolicyRule("scheduling.x-k8s.io", "podgroups", MANAGE): NO_GANG,
    },
    "adaptdl": {
        PolicyRule("batch", "cronjobs jobs", "create get"): UNCALLED,
        PolicyRule("", "nodes", "patch"): UNCALLED,
        PolicyRule("", "persistentvolumeclaims services", f"create delete {READ}"): UNCALLED,
        PolicyRule("", "podtemplates", f"delete {READ}"): UNCALLED,
        PolicyRule("apps", "deployments", "create"): UNCALLED,
    },
}
for name in ("trainer", "jobset"):
    configurations = "mutatingwebhookconfigurations validatingwebhookconfigurations"
    DROPPED[name] = {PolicyRule("admissionregistration.k8s.io", configurations, f"update {READ}"): OUR_CERTIFICATE}

# Rights that we grant beyond upstream's main role.
ADDED = {
    "trainingOperator": {
        PolicyRule("coordination.k8s.io", "leases", MANAGE): "with several replicas it elects a leader"
    },
    "jobset": {
        PolicyRule(
            "coordination.k8s.io", "leases", MANAGE
        ): "upstream has it in a role of its own, for leader election",
        PolicyRule(
            "authentication.k8s.io", "tokenreviews", "create"
        ): "upstream has it in a role of its own, for metrics",
        PolicyRule("authorization.k8s.io", "subjectaccessreviews", "create"): "as for tokenreviews",
    },
}

# AdaptDL's chart at v0.2.11 grants these.
ADAPTDL_RIGHTS = [
    PolicyRule("adaptdl.petuum.com", "adaptdljobs adaptdljobs/status", f"create delete patch {READ}"),
    PolicyRule("", "nodes", "get list patch"),
    PolicyRule("", "persistentvolumeclaims pods podtemplates services", f"create delete {READ}"),
    PolicyRule("apps", "deployments", "create get"),
    PolicyRule("batch", "cronjobs jobs", "create get"),
]


def rights(rules):
    return {(rule.group, *pair) for rule in rules for pair in product(rule.resources.split(), rule.verbs.split())}


def documents(*files):
    return [each for file in files for each in yaml.load_all(file.read_bytes(), yaml.CSafeLoader) if each]


def rights_in(found, name=None):
    roles = (each for each in found if each["kind"] == "ClusterRole" and name in (None, each["metadata"]["name"]))
    return rights(
        PolicyRule(group, " ".join(rule["resources"]), " ".join(rule["verbs"]).replace("*", MANAGE))
        for role in roles
        for rule in role["rules"]
        for group in rule["apiGroups"]
    )


@cache
def generated(package):
    sources, generator = PLATFORM.sources(), PLATFORM.program("controller-gen", seconds=15)

    def make(work):
        arguments = ["rbac:roleName=upstream", "webhook", f"paths={package}/pkg/...", f"output:dir={work.out}"]
        golang.run_go(work, *arguments, cwd=sources.path, command=generator.path / "controller-gen")

    step = Step("upstream rules", make, package, (sources, generator))
    runner.build([step], print)
    return documents(*step.path.glob("*.yaml"))


def upstream_of(operator):
    training = UPSTREAM / "trainer/v1.9.4/manifests/base"
    return {
        "trainingOperator": lambda: documents(training / "rbac/role.yaml", training / "webhook/manifests.yaml"),
        "mpi": lambda: documents(UPSTREAM / "mpi-operator/v0.8.0/deploy/v2beta1/mpi-operator.yaml"),
        "trainer": lambda: generated("github.com/kubeflow/trainer/v2"),
        "jobset": lambda: generated("sigs.k8s.io/jobset"),
    }[operator]()


def spec_of(operator):
    return operators.SPECS[operator](Settings.parse({"operators": {operator: "install"}}))


COMPARED = [*(pytest.param(name, marks=needs_upstream) for name in ("trainingOperator", "mpi")), "trainer", "jobset"]


@pytest.mark.parametrize("operator", [*COMPARED, "adaptdl"])
def test_rights(operator):
    spec = spec_of(operator)
    ours = rights([*spec.rules, *spec.local_rules])
    if operator == "adaptdl":
        theirs = rights(ADAPTDL_RIGHTS)
    else:
        theirs = rights_in(upstream_of(operator), "mpi-operator" if operator == "mpi" else None)
    assert theirs - ours == rights(DROPPED[operator])
    assert ours - theirs == rights(ADDED.get(operator, {}))


def test_only_leases_and_a_controllers_own_objects_are_confined_to_its_namespace():
    confined = {name: {rule.resources for rule in spec_of(name).local_rules} for name in operators.SPECS}
    assert confined == {
        **{name: {"leases"} for name in ("trainer", "jobset", "mpi", "kuberay")},
        "trainingOperator": {"leases", "secrets"},  # it reads only its certificate
        "adaptdl": {"deployments"},  # it reads only its own
    }


@needs_upstream
def test_flannels_rights():
    assert rights(flannel.RULES) == rights_in(documents(*(UPSTREAM / "flannel/v0.28.4").rglob("kube-flannel.yml")))


@pytest.mark.parametrize("operator", COMPARED)
def test_webhooks(operator):
    theirs = {
        (each["kind"].startswith("Mutating"), hook["name"], hook["clientConfig"]["service"]["path"]): (
            hook["failurePolicy"],
            hook["sideEffects"],
            [[rule[key] for key in ("apiGroups", "apiVersions", "resources", "operations")] for rule in hook["rules"]],
        )
        for each in upstream_of(operator)
        for hook in each.get("webhooks", [])
    }
    declared = (
        (each, webhooks.arguments(hook, "", "", None)) for each in spec_of(operator).webhooks for hook in each.webhooks
    )
    ours = {
        (each.mutating, hook["name"], hook["client_config"]["service"]["path"]): (
            hook["failure_policy"],
            hook["side_effects"],
            [
                [rule[key] for key in ("api_groups", "api_versions", "resources", "operations")]
                for rule in hook["rules"]
            ],
        )
        for each, hook in declared
    }
    assert ours == theirs


@needs_upstream
def test_jobsets_pod_webhooks_are_narrowed_as_upstreams_overlay_narrows_them():
    patches = sorted((UPSTREAM / "jobset/v0.12.0/config/components/webhook/patches").glob("*.yaml"))
    theirs = [operation["value"]["objectSelector"]["matchExpressions"] for (operation,) in documents(*patches)]
    hooks = [webhooks.arguments(hook, "", "", None) for each in spec_of("jobset").webhooks for hook in each.webhooks]
    assert [hook["object_selector"]["match_expressions"] for hook in hooks if "object_selector" in hook] == theirs
