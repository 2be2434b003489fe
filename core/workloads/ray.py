"""KubeRay. A RayCluster is a head and groups of workers. A RayJob makes one, and a batch Job that submits to it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from seatrial.workloads import purpose, ray_fields, ray_groups
from seatrial.workloads.base import SERVICE_NAME, Workload
from seatrial.workloads.batch import BATCH_JOB
from seatrial.workloads.kept_fields import POD_TEMPLATE, Fields, fields
from seatrial.workloads.ray_groups import HEAD, Group
from seatrial.workloads.records import Object, Path, Problem, Role, State, count, mapping_at, mappings_at, spec_of

CLUSTER_LABEL, GROUP_LABEL, NODE_TYPE_LABEL = "ray.io/cluster", "ray.io/group", "ray.io/node-type"
ORIGIN_LABEL = "ray.io/originated-from-cr-name"  # on what KubeRay makes for a RayJob, with the job's name
RAY_NODE_LABELS = {"ray.io/is-ray-node": "yes"}  # of a head and a worker
SUBMITTER, SUBMITTER_CONTAINER, GCS_WAIT_CONTAINER = "submitter", "ray-job-submitter", "wait-gcs-ready"
SUBMITTER_PATH = ("spec", "submitterPodTemplate")
# Where the submitter runs: in a Job of its own, or in the head's pod. The other modes have none.
JOB_MODE, SIDECAR_MODE = "K8sJobMode", "SidecarMode"
GROUP = fields(
    template=POD_TEMPLATE,
    rayStartParams=fields("num-cpus num-gpus port dashboard-host dashboard-port include-dashboard"),
    resources=fields("CPU GPU"),
)
CLUSTER_SPEC = fields(
    "suspend managedBy enableInTreeAutoscaling rayVersion",
    headGroupSpec=GROUP | fields(headService=fields("kind")),  # only that it has one
    workerGroupSpecs=GROUP | fields("groupName replicas minReplicas maxReplicas numOfHosts suspend"),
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
    added_containers: tuple[str, ...] = (GCS_WAIT_CONTAINER, "autoscaler", SUBMITTER_CONTAINER)
    added_volumes: tuple[str, ...] = ("shared-mem", "ray-logs")
    adds_shm: bool = True
    adds_probes: bool = True

    def groups(self, job: Object) -> list[Group]:
        return ray_groups.groups_in(job, self.cluster_at)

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

    def is_peer(self, role_name: str) -> bool:
        """The submitter only calls the head's dashboard."""
        return role_name != SUBMITTER

    def name_form(self, job: Object) -> str:
        return SERVICE_NAME

    def role_problems(self, job: Object) -> Iterator[Problem]:
        for path, cluster in mappings_at(job, self.cluster_at):
            if not mapping_at(cluster, "headGroupSpec.template.spec").get("containers"):
                fix = "Add one under headGroupSpec.template.spec.containers."
                yield Problem(path=path, summary="The Ray cluster has no container for its head.", fix=fix)

    def conflicts(self, job: Object) -> Iterator[Problem]:
        groups = self.groups(job)
        yield from ray_groups.replica_problems(groups)
        yield from ray_groups.version_problems(groups)
        yield from filter(None, (self.resolver_problem(job, group.name) for group in groups if not group.is_head))

    def resolver_problem(self, job: Object, role_name: str) -> Problem | None:
        role = next((each for each in self.roles(job) if each.name == role_name), None)
        title = "the submitter" if role_name == SUBMITTER else f"the worker group {role_name}"
        return ray_groups.resolver_problem(role.path, role.template, title=title) if role else None


class RayCluster(RayKind):
    def shows_output(self, job: Object) -> bool:
        return False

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

    def shows_output(self, job: Object) -> bool:
        return mode_of(job) in (JOB_MODE, SIDECAR_MODE)

    def needs_pods(self, job: Object) -> bool:
        """On a shared cluster its only pod is the submitter, which KubeRay makes once that cluster is ready."""
        if not shared_cluster(job):
            return True
        deployment = mapping_at(job, "status").get("jobDeploymentStatus")
        return not deployment or (deployment == "Running" and mode_of(job) == JOB_MODE)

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

    def implied_templates(self, job: Object) -> list[tuple[Path, Object]]:
        """KubeRay runs a submitter that has no template in the head's image, and with nothing else of the head's."""
        image = mapping_at(job, f"{self.cluster_at}.headGroupSpec.template.spec.containers.*").get("image")
        if not image or mode_of(job) != JOB_MODE or spec_of(job).get(SUBMITTER_PATH[1]) is not None:
            return []
        resources = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}
        container = {"name": SUBMITTER_CONTAINER, "image": image, "resources": resources}
        return [(SUBMITTER_PATH, {"spec": {"restartPolicy": "Never", "containers": [container]}})]

    def roles(self, job: Object) -> list[Role]:
        roles = [self.role_at(job, path, template) for path, template in super().pod_templates(job)]
        if mode_of(job) == JOB_MODE:
            for path, template in mappings_at(job, "spec.submitterPodTemplate") or self.implied_templates(job):
                roles.append(Role(name=SUBMITTER, replicas=1, path=path, template=template, waits=bool(roles)))
        return roles

    def conflicts(self, job: Object) -> Iterator[Problem]:
        yield from super().conflicts(job)
        yield from ray_fields.conflicts(spec_of(job))
        yield from filter(None, (self.submission_problem(job), self.entrypoint_problem(job)))

    def submission_problem(self, job: Object) -> Problem | None:
        """What keeps the job from reaching its head's dashboard."""
        heads = (group for group in self.groups(job) if group.is_head and not shared_cluster(job))
        return next(map(ray_groups.dashboard_problem, heads), None) or self.resolver_problem(job, SUBMITTER)

    def entrypoint_problem(self, job: Object) -> Problem | None:
        for resource, key in (("CPU", "entrypointNumCpus"), ("GPU", "entrypointNumGpus")):
            wanted, most = spec_of(job).get(key), ray_groups.most_in_one_pod(self.groups(job), resource)
            if isinstance(wanted, int | float) and most is not None and wanted > most and not shared_cluster(job):
                return Problem(
                    path=("spec", key),
                    summary=f"The entrypoint asks for {wanted:g} {resource}, and no pod of the cluster has more than "
                    f"{most:g}, so it never starts.",
                    fix=f"Lower or remove {key}, or give the pods of a worker group that many.",
                )
        return None

    def kept_spec(self) -> Fields:
        return fields(
            "suspend managedBy submissionMode shutdownAfterJobFinishes activeDeadlineSeconds "
            "entrypointNumCpus entrypointNumGpus",
            clusterSelector=fields(CLUSTER_LABEL),
            rayClusterSpec=CLUSTER_SPEC,
            submitterPodTemplate=POD_TEMPLATE,
        )

    def kept_status(self) -> Fields:
        return fields("jobStatus jobDeploymentStatus rayClusterName")


def mode_of(job: Object) -> str:
    return str(spec_of(job).get("submissionMode") or JOB_MODE)


def shared_cluster(job: Object) -> str:
    """The name of the cluster that a RayJob runs on, if that is not its own."""
    return str(mapping_at(job, "spec.clusterSelector").get(CLUSTER_LABEL, ""))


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
