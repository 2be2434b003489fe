"""One view over the kinds of training job. A new kind is one entry in KINDS. Standard library only."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

Object = dict[str, Any]
Path = tuple[str | int, ...]

KUBEFLOW_JOB_LABEL = "training.kubeflow.org/job-name"
JOBSET_LABEL = "jobset.sigs.k8s.io/jobset-name"
ROLE_LABELS = (
    "training.kubeflow.org/replica-type",
    "jobset.sigs.k8s.io/replicatedjob-name",
    "training.kubeflow.org/job-role",  # MPI Operator's
)


@dataclass(frozen=True)
class Role:
    name: str
    replicas: int  # how many pods it runs at once
    path: Path  # of its pod template, in the job
    template: Object
    waits: bool = False  # its pods are made only after those of another role

    @property
    def pod(self) -> Object:
        return self.template.get("spec") or {}

    def metadata(self, key: str) -> dict[str, str]:
        return (self.template.get("metadata") or {}).get(key) or {}


@dataclass(frozen=True)
class JobKind:
    api_version: str
    kind: str
    operator: str  # as the stack's settings call it
    templates: str  # the way from `spec` to its pod templates, where "*" is every role
    container: str = ""  # the name that the operator requires of the training container
    job_label: str = KUBEFLOW_JOB_LABEL  # on its pods, with the job's name
    adds_shm: bool = False  # the operator mounts a /dev/shm by itself
    role_names: tuple[str, ...] = ()  # all that the operator takes; any, if empty
    leader: str = ""  # the role of which there can be only one pod
    needs_leader: bool = False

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

    def roles(self, job: Object) -> list[Role]:
        return [self._role(job, path, template) for path, template in self.pod_templates(job)]

    def _role(self, job: Object, path: Path, template: Object) -> Role:
        spec = job["spec"]
        if len(path) == 2:  # AdaptDL's scheduler chooses how many
            chosen = (job.get("status") or {}).get("replicas")
            return Role("replica", chosen or spec.get("minReplicas") or 1, path, template)
        entry = spec[path[1]][path[2]]
        if isinstance(path[2], str):
            waits = path[2] == "Launcher" and (self == MPI_V1 or "Wait" in spec.get("launcherCreationPolicy", ""))
            return Role(path[2], entry.get("replicas", 1), path, template, waits)
        batch = entry["template"]["spec"]
        each = min(at_once := batch.get("parallelism", 1), batch.get("completions", at_once))
        in_order = (spec.get("startupPolicy") or {}).get("startupPolicyOrder") == "InOrder" and path[2] > 0
        waits = in_order or bool(entry.get("dependsOn"))
        return Role(entry.get("name", ""), entry.get("replicas", 1) * each, path, template, waits)


def _follow(node: Any, steps: list[str], path: Path) -> Iterator[tuple[Path, Object]]:
    if not steps:
        if isinstance(node, dict):
            yield path, node
        return
    children = enumerate(node) if isinstance(node, list) else node.items() if isinstance(node, dict) else ()
    for key, child in children:
        if steps[0] in ("*", key):
            yield from _follow(child, steps[1:], (*path, key))


def _v1(kind: str, key: str, container: str, roles: str = "", leader: str = "", needs_leader: bool = False) -> JobKind:
    about_roles: Object = {"role_names": tuple(roles.split()), "leader": leader, "needs_leader": needs_leader}
    return JobKind(
        "kubeflow.org/v1", kind, "trainingOperator", f"{key}ReplicaSpecs.*.template", container, **about_roles
    )


PYTORCH = _v1("PyTorchJob", "pytorch", "pytorch", "Master Worker", "Master")
MPI_V1 = _v1("MPIJob", "mpi", "mpi", "Launcher Worker", "Launcher", needs_leader=True)
MPI = replace(MPI_V1, api_version="kubeflow.org/v2beta1", operator="mpi", container="")
# A TrainJob has no template of its own: Trainer makes a JobSet from it and a runtime.
TRAIN_JOB = JobKind("trainer.kubeflow.org/v1alpha1", "TrainJob", "trainer", "", job_label=JOBSET_LABEL)
JOB_SET = JobKind(
    "jobset.x-k8s.io/v1alpha2", "JobSet", "jobset", "replicatedJobs.*.template.spec.template", job_label=JOBSET_LABEL
)
ADAPTDL = JobKind("adaptdl.petuum.com/v1", "AdaptDLJob", "adaptdl", "template", job_label="adaptdl/job", adds_shm=True)

KINDS = (
    _v1("JAXJob", "jax", "jax", "Worker"),
    _v1("PaddleJob", "paddle", "paddle", "Master Worker"),
    PYTORCH,
    _v1("TFJob", "tf", "tensorflow"),
    _v1("XGBoostJob", "xgb", "xgboost", "Master Worker", "Master", needs_leader=True),
    MPI_V1,
    MPI,
    TRAIN_JOB,
    JOB_SET,
    ADAPTDL,
)


def kind_of(job: Object) -> JobKind | None:
    """By API group as well, since other projects use the same kinds."""
    return next((k for k in KINDS if (k.api_version, k.kind) == (job.get("apiVersion"), job.get("kind"))), None)


@dataclass(frozen=True)
class UnreadKind:
    """A kind that runs training, and that seatrial recognises but cannot read."""

    group: str
    kind: str
    plural: str
    version: str  # in which it is listed

    @property
    def title(self) -> str:
        return f"{self.kind}.{self.group}"


UNREAD_KINDS = (
    UnreadKind("ray.io", "RayJob", "rayjobs", "v1"),
    UnreadKind("ray.io", "RayCluster", "rayclusters", "v1"),
    UnreadKind("batch.volcano.sh", "Job", "jobs", "v1alpha1"),
    UnreadKind("leaderworkerset.x-k8s.io", "LeaderWorkerSet", "leaderworkersets", "v1"),
    UnreadKind("workload.codeflare.dev", "AppWrapper", "appwrappers", "v1beta2"),
    UnreadKind("kubeflow.org", "MXJob", "mxjobs", "v1"),
    UnreadKind("kubeflow.org", "Experiment", "experiments", "v1beta1"),  # Katib's
    UnreadKind("trainer.kubeflow.org", "OptimizationJob", "optimizationjobs", "v1alpha1"),
    UnreadKind("sparkoperator.k8s.io", "SparkApplication", "sparkapplications", "v1beta2"),
    UnreadKind("kubernetes.dask.org", "DaskJob", "daskjobs", "v1"),
    UnreadKind("sagemaker.amazonaws.com", "HyperPodPyTorchJob", "hyperpodpytorchjobs", "v1"),
    UnreadKind("run.ai", "RunaiJob", "runaijobs", "v1"),
    UnreadKind("elastic.pytorch.org", "ElasticJob", "elasticjobs", "v1alpha1"),
    UnreadKind("elastic.iml.github.io", "ElasticJob", "elasticjobs", "v1alpha1"),  # DLRover's
    UnreadKind("batch.paddlepaddle.org", "PaddleJob", "paddlejobs", "v1"),
    UnreadKind("flux-framework.org", "MiniCluster", "miniclusters", "v1alpha2"),
)


def unread_kind_of(job: Object) -> UnreadKind | None:
    """In any version of its group."""
    group = str(job.get("apiVersion")).rpartition("/")[0]
    return next((each for each in UNREAD_KINDS if (each.group, each.kind) == (group, job.get("kind"))), None)


def operators_behind(operator: str) -> list[str]:
    """All that must work for a job of this one to get its pods."""
    return [operator, *[JOB_SET.operator] * (operator == TRAIN_JOB.operator)]


def state(job: Object) -> Literal["succeeded", "failed", "suspended", "active"]:
    status, spec = job.get("status") or {}, job.get("spec") or {}
    said = {status.get("phase"), *(each["type"] for each in status.get("conditions") or [] if each["status"] == "True")}
    if said & {"Succeeded", "Complete", "Completed"}:
        return "succeeded"
    if "Failed" in said:
        return "failed"
    return "suspended" if spec.get("suspend") or (spec.get("runPolicy") or {}).get("suspend") else "active"
