"""One view over the kinds of training job. A new kind is one entry in KINDS. Standard library only."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

Object = dict[str, Any]
Path = tuple[str | int, ...]

KUBEFLOW_JOB_LABEL = "training.kubeflow.org/job-name"
JOBSET_LABEL = "jobset.sigs.k8s.io/jobset-name"


@dataclass(frozen=True)
class JobKind:
    api_version: str
    kind: str
    operator: str  # as the stack's settings call it
    templates: str  # the way from `spec` to its pod templates, where "*" is every role
    container: str = ""  # the name that the operator requires of the training container
    job_label: str = KUBEFLOW_JOB_LABEL  # on its pods, with the job's name
    adds_shm: bool = False  # the operator mounts a /dev/shm by itself

    @property
    def group(self) -> str:
        return self.api_version.partition("/")[0]

    @property
    def plural(self) -> str:
        return f"{self.kind.lower()}s"

    @property
    def roles_key(self) -> str:
        return self.templates.partition(".")[0]

    def pod_selector(self, job_name: str) -> str:
        return f"{self.job_label}={job_name}"

    def pod_labels(self, job_name: str) -> dict[str, str]:
        """Those by which webhooks and network policies know a worker of this kind."""
        labels = {self.job_label: job_name}
        if self.job_label == KUBEFLOW_JOB_LABEL:
            operator = "mpi-operator" if self.operator == "mpi" else f"{self.kind.lower()}-controller"
            labels |= {"training.kubeflow.org/operator-name": operator, "training.kubeflow.org/replica-type": "worker"}
        return labels

    def pod_templates(self, job: Object) -> list[tuple[Path, Object]]:
        """Each with its path in the job. Whatever is malformed is passed over."""
        return list(_follow(job, ["spec", *self.templates.split(".")], ())) if self.templates else []


def _follow(node: Any, steps: list[str], path: Path) -> Iterator[tuple[Path, Object]]:
    if not steps:
        if isinstance(node, dict):
            yield path, node
        return
    children = enumerate(node) if isinstance(node, list) else node.items() if isinstance(node, dict) else ()
    for key, child in children:
        if steps[0] in ("*", key):
            yield from _follow(child, steps[1:], (*path, key))


def _v1(kind: str, roles: str, container: str) -> JobKind:
    return JobKind("kubeflow.org/v1", kind, "trainingOperator", f"{roles}ReplicaSpecs.*.template", container)


PYTORCH = _v1("PyTorchJob", "pytorch", "pytorch")
MPI_V1 = _v1("MPIJob", "mpi", "mpi")
MPI = JobKind("kubeflow.org/v2beta1", "MPIJob", "mpi", "mpiReplicaSpecs.*.template")
# A TrainJob has no template of its own: Trainer makes a JobSet from it and a runtime.
TRAIN_JOB = JobKind("trainer.kubeflow.org/v1alpha1", "TrainJob", "trainer", "", job_label=JOBSET_LABEL)
JOB_SET = JobKind(
    "jobset.x-k8s.io/v1alpha2", "JobSet", "jobset", "replicatedJobs.*.template.spec.template", job_label=JOBSET_LABEL
)
ADAPTDL = JobKind("adaptdl.petuum.com/v1", "AdaptDLJob", "adaptdl", "template", job_label="adaptdl/job", adds_shm=True)

KINDS = (
    _v1("JAXJob", "jax", "jax"),
    _v1("PaddleJob", "paddle", "paddle"),
    PYTORCH,
    _v1("TFJob", "tf", "tensorflow"),
    _v1("XGBoostJob", "xgb", "xgboost"),
    MPI_V1,
    MPI,
    TRAIN_JOB,
    JOB_SET,
    ADAPTDL,
)


def kind_of(job: Object) -> JobKind | None:
    """By API group as well, since other projects use the same kinds."""
    return next((k for k in KINDS if (k.api_version, k.kind) == (job.get("apiVersion"), job.get("kind"))), None)


def state(job: Object) -> Literal["succeeded", "failed", "suspended", "active"]:
    status, spec = job.get("status") or {}, job.get("spec") or {}
    said = {status.get("phase"), *(each["type"] for each in status.get("conditions") or [] if each["status"] == "True")}
    if said & {"Succeeded", "Complete", "Completed"}:
        return "succeeded"
    if "Failed" in said:
        return "failed"
    return "suspended" if spec.get("suspend") or (spec.get("runPolicy") or {}).get("suspend") else "active"
