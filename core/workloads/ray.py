"""KubeRay. A RayCluster is a head and groups of workers. A RayJob makes one, and a batch Job that submits to it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from seatrial.workloads import purpose
from seatrial.workloads.base import SERVICE_NAME, Workload
from seatrial.workloads.batch import BATCH_JOB
from seatrial.workloads.kept_fields import POD_TEMPLATE, Fields, fields
from seatrial.workloads.records import Object, Path, Problem, Role, State, count, mapping_at, mappings_at, spec_of

CLUSTER_LABEL, GROUP_LABEL, NODE_TYPE_LABEL = "ray.io/cluster", "ray.io/group", "ray.io/node-type"
HEAD, SUBMITTER, SUBMITTER_CONTAINER = "head", "submitter", "ray-job-submitter"
CLUSTER_SPEC = fields(
    "suspend managedBy enableInTreeAutoscaling",
    headGroupSpec=fields(template=POD_TEMPLATE),
    workerGroupSpecs=fields("groupName replicas minReplicas maxReplicas numOfHosts suspend", template=POD_TEMPLATE),
)


def _workers(group: Object, *, autoscales: bool) -> int:
    """The fewest pods that the group should have."""
    if group.get("suspend"):
        return 0
    replicas = count(group, "minReplicas", 0)
    if not autoscales:
        wanted = max(count(group, "replicas", 0), replicas)
        replicas = min(wanted, count(group, "maxReplicas", wanted))
    return replicas * count(group, "numOfHosts", 1)


@dataclass(frozen=True, kw_only=True)
class RayKind(Workload):
    cluster_at: str  # the way from the job to its cluster's spec

    api_version: str = "ray.io/v1"
    older_versions: tuple[str, ...] = ("ray.io/v1alpha1",)
    operator: str = "kuberay"
    refusal_reasons: tuple[str, ...] = (
        "FailedToCreateHeadPod",
        "FailedToCreateWorkerPod",
        "FailedToCreateRayCluster",
        "FailedToCreateRayJobSubmitter",
        "InvalidRayClusterSpec",
        "InvalidRayClusterMetadata",
    )
    leader: str = HEAD
    added_containers: tuple[str, ...] = ("wait-gcs-ready", "autoscaler", SUBMITTER_CONTAINER)
    added_volumes: tuple[str, ...] = ("shared-mem", "ray-logs")
    adds_shm: bool = True

    def is_elastic(self, job: Object) -> bool:
        return True

    def role_of(self, pod_labels: Mapping[str, str]) -> str:
        if pod_labels.get(NODE_TYPE_LABEL) == HEAD:
            return HEAD
        return pod_labels.get(GROUP_LABEL, SUBMITTER).lower()

    def pod_templates(self, job: Object) -> list[tuple[Path, Object]]:
        ways = ("headGroupSpec.template", "workerGroupSpecs.*.template")
        return [found for way in ways for found in mappings_at(job, f"{self.cluster_at}.{way}")]

    def role_at(self, job: Object, path: Path, template: Object) -> Role:
        if "headGroupSpec" in path:
            return Role(name=HEAD, replicas=1, path=path, template=template)
        cluster = mapping_at(job, self.cluster_at)
        group = cluster["workerGroupSpecs"][path[-2]]
        replicas = _workers(group, autoscales=bool(cluster.get("enableInTreeAutoscaling")))
        return Role(name=str(group.get("groupName", "")), replicas=replicas, path=path, template=template)

    def is_rank(self, role_name: str) -> bool:
        """Ray sends what its workers print to the driver, whose output only the submitter shows."""
        return role_name == SUBMITTER

    def name_form(self, job: Object) -> str:
        return SERVICE_NAME

    def role_problems(self, job: Object) -> Iterator[Problem]:
        for path, cluster in mappings_at(job, self.cluster_at):
            if not mapping_at(cluster, "headGroupSpec.template.spec").get("containers"):
                fix = "Add one under headGroupSpec.template.spec.containers."
                yield Problem(path=path, summary="The Ray cluster has no container for its head.", fix=fix)

    def conflicts(self, job: Object) -> Iterator[Problem]:
        for path, group in mappings_at(job, f"{self.cluster_at}.workerGroupSpecs.*"):
            fewest = count(group, "minReplicas", 0)
            if fewest > count(group, "maxReplicas", fewest):
                summary = f"The worker group {group.get('groupName')} has a minReplicas above its maxReplicas."
                yield Problem(path=(*path, "minReplicas"), summary=summary, fix="Lower it, or raise maxReplicas.")


class RayCluster(RayKind):
    def looks_like_training(self, job: Object) -> bool:
        if any(owner.get("kind") == "RayService" for _, owner in mappings_at(job, "metadata.ownerReferences.*")):
            return False
        return any(purpose.may_train(template.get("spec")) for _, template in self.pod_templates(job))

    def kept_spec(self) -> Fields:
        return CLUSTER_SPEC


class RayJob(RayKind):
    def state(self, job: Object) -> State:
        """Its deployment is also Complete when the program was stopped."""
        status = job.get("status") or {}
        deployment = status.get("jobDeploymentStatus")
        if deployment == "Complete":
            return "succeeded" if status.get("jobStatus") == "SUCCEEDED" else "failed"
        if deployment in ("Failed", "ValidationFailed"):
            return "failed"
        return "suspended" if spec_of(job).get("suspend") else "active"

    def common_status(self, job: Object) -> Object:
        """With its cluster's conditions, which say why a pod could not be made."""
        conditions = mapping_at(job, "status.rayClusterStatus").get("conditions") or []
        return super().common_status(job) | {"conditions": conditions}

    def waits_for(self, job: Object) -> str:
        if mapping_at(job, "status").get("jobDeploymentStatus") == "Waiting":
            return "for you to submit a program to its cluster, and to set spec.jobId"
        return ""

    def pod_selectors(self, job: Object) -> list[str]:
        selectors = [BATCH_JOB.selector_for_name(job["metadata"]["name"])]
        if cluster := _own_cluster(job):
            selectors.append(f"{CLUSTER_LABEL}={cluster}")
        return selectors

    def child_names(self, job: Object) -> dict[str, str]:
        return {"Job": re.escape(job["metadata"]["name"]), "RayCluster": re.escape(_own_cluster(job))}

    def pod_templates(self, job: Object) -> list[tuple[Path, Object]]:
        return [*super().pod_templates(job), *mappings_at(job, "spec.submitterPodTemplate")]

    def roles(self, job: Object) -> list[Role]:
        roles = [self.role_at(job, path, template) for path, template in super().pod_templates(job)]
        template = mapping_at(job, "spec.submitterPodTemplate") or self._default_submitter(job)
        if template and spec_of(job).get("submissionMode", "K8sJobMode") == "K8sJobMode":
            path = ("spec", "submitterPodTemplate")
            roles.append(Role(name=SUBMITTER, replicas=1, path=path, template=template, waits=bool(roles)))
        return roles

    def _default_submitter(self, job: Object) -> Object:
        """KubeRay runs it in the head's image."""
        image = mapping_at(job, f"{self.cluster_at}.headGroupSpec.template.spec.containers.*").get("image")
        return {"spec": {"containers": [{"name": SUBMITTER_CONTAINER, "image": image}]}} if image else {}

    def conflicts(self, job: Object) -> Iterator[Problem]:
        yield from super().conflicts(job)
        spec = spec_of(job)
        if "rayClusterSpec" not in spec and "clusterSelector" not in spec:
            fix = "Add a rayClusterSpec, or a clusterSelector that names a cluster which exists."
            yield Problem(path=("spec",), summary="The RayJob has no cluster to run on.", fix=fix)
        if spec.get("suspend") and not spec.get("shutdownAfterJobFinishes"):
            yield Problem(
                path=("spec", "suspend"),
                summary="A RayJob can be suspended only if its cluster is shut down when it finishes.",
                fix="Write this beside it:",
                snippet="shutdownAfterJobFinishes: true",
            )

    def kept_spec(self) -> Fields:
        return fields(
            "suspend managedBy submissionMode shutdownAfterJobFinishes activeDeadlineSeconds",
            clusterSelector=fields(CLUSTER_LABEL),
            rayClusterSpec=CLUSTER_SPEC,
            submitterPodTemplate=POD_TEMPLATE,
        )

    def kept_status(self) -> Fields:
        return fields("jobStatus jobDeploymentStatus rayClusterName")


def _own_cluster(job: Object) -> str:
    """Its name, which has a random end. Empty if the job has none yet, or runs on a cluster that others share."""
    return "" if spec_of(job).get("clusterSelector") else mapping_at(job, "status").get("rayClusterName", "")


RAY_JOB = RayJob(
    kind="RayJob",
    plural="rayjobs",
    order=20,
    cluster_at="spec.rayClusterSpec",
    longest_name=47,
    container=SUBMITTER_CONTAINER,
    distinctive_field="rayClusterSpec",
    how_to_keep_pods="shutdownAfterJobFinishes: false",
)
RAY_CLUSTER = RayCluster(
    kind="RayCluster",
    plural="rayclusters",
    order=40,
    is_general=True,
    cluster_at="spec",
    longest_name=53,
    job_label=CLUSTER_LABEL,
)
