"""Kubeflow Trainer's TrainJob. It has no pod template: Trainer makes a JobSet from it and a runtime."""

import copy
from collections.abc import Iterator, Sequence

from seatrial.workloads.base import SERVICE_NAME, Workload
from seatrial.workloads.jobset import JOB_SET
from seatrial.workloads.kept_fields import RESOURCES, Fields, fields
from seatrial.workloads.records import Object, Path, PodSetup, Role, RuntimeRef, TrainingGroup, spec_of

CLUSTER_RUNTIME = "ClusterTrainingRuntime"
TRAINING_CONTAINER = "node"  # in a runtime


def _trainer(job: Object) -> Object:
    return spec_of(job).get("trainer") or {}


class TrainJob(Workload):
    def children(self) -> tuple[Workload, ...]:
        return (JOB_SET,)

    def training_group(self, job: Object) -> TrainingGroup:
        return TrainingGroup(size=_trainer(job).get("numNodes") or 1)

    def launch_roles(self, job: Object) -> list[Role]:
        trainer = _trainer(job)
        if not trainer.get("command") or not trainer.get("numNodes"):
            return []
        container = trainer | {"name": TRAINING_CONTAINER, "resources": trainer.get("resourcesPerNode") or {}}
        container["envFrom"] = [{}]  # stands for the variables of the runtime, which the job does not show
        template = {"spec": {"containers": [container]}}
        return [
            Role(name=TRAINING_CONTAINER, replicas=trainer["numNodes"], path=("spec", "trainer"), template=template)
        ]

    def pod_setup(self, job: Object, role: Role, index: int) -> PodSetup:
        """As a runtime for PyTorch has it. No other launcher reads these variables."""
        name = job["metadata"]["name"]
        variables = {
            "PET_NNODES": str(role.replicas),
            "PET_NPROC_PER_NODE": str(_trainer(job).get("numProcPerNode") or "gpu"),
            "PET_NODE_RANK": str(index),
            "PET_MASTER_ADDR": f"{name}-{role.name}-0-0.{name}",
            "PET_MASTER_PORT": "29500",
        }
        return PodSetup(hostname=f"{name}-{role.name}-0-{index}", subdomain=name, service=name, variables=variables)

    def commands(self, job: Object, roles: Sequence[Role]) -> Iterator[tuple[Path, Object]]:
        yield ("spec", "trainer", "command"), _trainer(job)

    def images(self, job: Object) -> Iterator[tuple[Path, str | None]]:
        yield ("spec", "trainer", "image"), _trainer(job).get("image")

    def name_form(self, job: Object) -> str:
        return SERVICE_NAME

    def kept_spec(self) -> Fields:
        return fields(
            "suspend managedBy activeDeadlineSeconds",
            runtimeRef=fields("apiGroup kind name"),
            trainer=fields("image numNodes numProcPerNode", resourcesPerNode=RESOURCES),
        )

    def spec_naming_runtime(self, name: str) -> Object:
        return {"runtimeRef": {"name": name, "kind": "TrainingRuntime"}}

    def runtime_of(self, job: Object) -> RuntimeRef:
        reference = job["spec"]["runtimeRef"]
        kind = reference.get("kind", CLUSTER_RUNTIME)
        return RuntimeRef(
            api_version=self.api_version,
            kind=kind,
            plural=f"{kind.lower()}s",
            name=reference["name"],
            namespace=None if kind == CLUSTER_RUNTIME else job["metadata"]["namespace"],
        )

    def child_from(self, job: Object, runtime: Object) -> Object | None:
        """With the job's size, image and resources. We do not imitate patches to the runtime."""
        patches = (own for key, own in job["spec"].items() if key.endswith(("Patches", "Overrides")))
        if any(_changes_something(patch) for own in patches for patch in own or []):
            return None
        trainer, policy = _trainer(job), runtime["spec"].get("mlPolicy") or {}
        nodes = trainer.get("numNodes") or policy.get("numNodes", 1)
        if (policy.get("mpi") or {}).get("runLauncherAsNode"):
            nodes = max(nodes - 1, 1)
        spec = copy.deepcopy(runtime["spec"]["template"]["spec"])
        for entry in spec["replicatedJobs"]:
            if entry["name"] != "launcher":  # an MPI runtime's launcher stays one pod
                _apply(trainer, entry["template"]["spec"], nodes)
        metadata = {key: job["metadata"][key] for key in ("name", "namespace")}
        return {**JOB_SET.header, "metadata": metadata, "spec": spec}


def _changes_something(patch: object) -> bool:
    """Kueue gives every new TrainJob an empty patch, which it fills in when it admits the job."""
    if isinstance(patch, dict):
        return any(_changes_something(value) for key, value in patch.items() if key not in ("manager", "time"))
    return patch not in (None, [])


def _apply(trainer: Object, job_spec: Object, nodes: int) -> None:
    for container in job_spec["template"]["spec"]["containers"]:
        if container["name"] == TRAINING_CONTAINER:
            job_spec.update(parallelism=nodes, completions=nodes)
            container["resources"] = trainer.get("resourcesPerNode") or container.get("resources", {})
            if trainer.get("image"):
                container["image"] = trainer["image"]


TRAIN_JOB = TrainJob(
    api_version="trainer.kubeflow.org/v1alpha1",
    kind="TrainJob",
    plural="trainjobs",
    order=8,
    operator="trainer",
    trial_order=1,
    has_batch_jobs=True,
    job_label=JOB_SET.job_label,
    role_labels=JOB_SET.role_labels,
    templates="",
    uses_runtime=True,
    distinctive_field="runtimeRef",
    how_to_keep_pods="a copy of its runtime whose pod template has restartPolicy: Never (the default is OnFailure)",
)
