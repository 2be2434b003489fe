"""Kubeflow Trainer v2, with a runtime for PyTorch."""

import json

from seatrial import artifacts, products, workloads
from seatrial.components.access import MANAGE, READ, PolicyRule
from seatrial.components.controller import ControllerSpec, Process
from seatrial.components.pods import FILES_FOLDER
from seatrial.components.webhooks import Configuration, Webhook
from seatrial.kube import CLUSTER_RUNTIMES, RUNTIMES, Object, Resource
from seatrial.settings import Settings

API_VERSION, GROUP = workloads.TRAIN_JOB.api_version, workloads.TRAIN_JOB.group
TRAIN_JOBS = Resource.of(workloads.TRAIN_JOB)
OPTIMIZATION_JOBS = Resource(API_VERSION, "OptimizationJob", "optimizationjobs")
CONFIG = {
    "apiVersion": f"config.{GROUP}/v1alpha1",
    "kind": "Configuration",
    "leaderElection": {
        "leaderElect": True,
        "resourceName": GROUP,
        "leaseDuration": "15s",
        "renewDeadline": "10s",
        "retryPeriod": "2s",
    },
    "controller": {"groupKindConcurrency": {f"TrainJob.{GROUP}": 5}},
    "certManagement": {"enable": False},
}


def spec(settings: Settings) -> ControllerSpec:
    watched = "clustertrainingruntimes optimizationjobs trainingruntimes trainjobs"
    return ControllerSpec(
        name="kubeflow-trainer-controller-manager",
        pod_name="kubeflow-trainer",
        namespace=products.trainer.PRODUCT.namespace,
        image=products.trainer.IMAGE,
        processes=[Process("manager", ["/manager", f"--config={FILES_FOLDER}/config.yaml"])],
        files={"config.yaml": json.dumps(CONFIG).encode()},
        crds=artifacts.crds(settings, "trainer"),
        objects=[_torch_runtime(products.pytorch.IMAGE.reference(settings.mirror.images))],
        rules=[
            PolicyRule(GROUP, watched, f"patch update {READ}"),
            PolicyRule(GROUP, "trainjobs", "create"),
            PolicyRule(GROUP, " ".join(f"{plural}/finalizers" for plural in watched.split()), "get patch update"),
            PolicyRule(GROUP, "optimizationjobs/status trainjobs/status", "get patch update"),
            PolicyRule(workloads.JOB_SET.group, "jobsets", MANAGE),
            PolicyRule("", "configmaps secrets", f"create patch update {READ}"),
            PolicyRule("", "limitranges", READ),
            PolicyRule("", "services", MANAGE),
            PolicyRule("apps", "deployments", MANAGE),
            *(PolicyRule(group, "events", "create patch update watch") for group in ("", "events.k8s.io")),
            PolicyRule("node.k8s.io", "runtimeclasses", READ),
            PolicyRule("scheduling.k8s.io", "podgroups workloads", f"create delete patch {READ}"),
            PolicyRule("scheduling.k8s.io", "priorityclasses", READ),
            PolicyRule("scheduling.volcano.sh", "podgroups", MANAGE),
            PolicyRule("scheduling.x-k8s.io", "podgroups", f"create patch update {READ}"),
            PolicyRule("authentication.k8s.io", "tokenreviews", "create"),
            PolicyRule("authorization.k8s.io", "subjectaccessreviews", "create"),
        ],
        local_rules=[PolicyRule("coordination.k8s.io", "leases", "create get list update")],
        public_rules=[PolicyRule(GROUP, "clustertrainingruntimes", READ)],
        webhooks=[
            Configuration(f"defaulter.{GROUP}", [_webhook("defaulter", "mutate", TRAIN_JOBS)], mutating=True),
            Configuration(
                f"validator.{GROUP}",
                [
                    _webhook("validator", "validate", CLUSTER_RUNTIMES),
                    _webhook("validator", "validate", OPTIMIZATION_JOBS, ("CREATE",)),
                    _webhook("validator", "validate", RUNTIMES),
                    _webhook("validator", "validate", TRAIN_JOBS),
                ],
            ),
        ],
    )


def _webhook(role: str, verb: str, resource: Resource, operations: tuple[str, ...] = ("CREATE", "UPDATE")) -> Webhook:
    kind = resource.kind.lower()
    path = f"/{verb}-trainer-kubeflow-org-v1alpha1-{kind}"
    return Webhook(f"{role}.{kind}.{GROUP}", path, [resource], operations)


def _torch_runtime(image: str) -> Object:
    """Under the names that Kubeflow's SDK looks for. Upstream installs it with a hook that needs the internet."""
    job = {
        "metadata": {"labels": {f"{GROUP}/trainjob-ancestor-step": "trainer"}},
        "spec": {"template": {"spec": {"containers": [{"name": "node", "image": image}]}}},
    }
    return {
        "apiVersion": API_VERSION,
        "kind": "ClusterTrainingRuntime",
        "metadata": {"name": "torch-distributed", "labels": {f"{GROUP}/framework": "torch"}},
        "spec": {
            "mlPolicy": {"numNodes": 1, "torch": {}},
            "template": {"spec": {"replicatedJobs": [{"name": "node", "template": job}]}},
        },
    }
