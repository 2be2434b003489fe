"""The guard: our own webhook on training jobs."""

from seatrial import admission, products, zipapps
from seatrial.checks import guard
from seatrial.components.controller import ControllerSpec, Health, Process
from seatrial.components.pods import FILES_FOLDER
from seatrial.components.webhooks import Configuration, Webhook
from seatrial.kube import PODS, Resource
from seatrial.names import GUARD, GUARD_WEBHOOK, KUEUE_LABEL
from seatrial.workloads import OPERATOR_KINDS, TRAIN_JOB

TIMEOUT_SECONDS = 3


def spec() -> ControllerSpec:
    # Every kind with pod templates, served or not.
    kinds = [Resource.of(kind) for kind in OPERATOR_KINDS if not kind.uses_runtime]
    webhook = Webhook(GUARD_WEBHOOK, "/mutate", kinds, fail_open=True, timeout_seconds=TIMEOUT_SECONDS)
    # Of pods, only PyTorchJobs' workers: an outage must not slow the whole cluster.
    workers = Webhook(
        f"workers.{GUARD_WEBHOOK}",
        "/mutate",
        [PODS],
        operations=("CREATE",),
        only_with_label="training.kubeflow.org/replica-index",
        only_with_labels={
            "training.kubeflow.org/operator-name": "pytorchjob-controller",
            "training.kubeflow.org/replica-type": "worker",
        },
        fail_open=True,
        timeout_seconds=TIMEOUT_SECONDS,
    )
    # Webhooks are called in the order of their configurations' names, so Kueue has labelled the job by now.
    queued = Webhook(
        f"queued.{GUARD_WEBHOOK}",
        "/mutate",
        [Resource.of(TRAIN_JOB)],
        only_with_label=KUEUE_LABEL,
        fail_open=True,
        timeout_seconds=TIMEOUT_SECONDS,
    )
    health = Health(admission.PORT, scheme="HTTPS")
    return ControllerSpec(
        name=GUARD,
        namespace=GUARD,
        image=products.python.IMAGE,
        processes=[Process("guard", ["python", "-I", "-S", f"{FILES_FOLDER}/guard.pyz"], health)],
        files={"guard.pyz": zipapps.build(guard.MAIN, guard.MODULES)},
        replicas=2,
        webhooks=[Configuration(GUARD, [webhook, workers, queued], mutating=True)],
        certificate_days=365,
    )
