"""A Ray cluster forms: its head gets Ready, and its workers join it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from seatrial.checks.engine.links import Loss
from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.jobs import ray_failures, ray_pods
from seatrial.checks.jobs.explanations.explanation import Explanation
from seatrial.checks.jobs.explanations.limits import memory_fix
from seatrial.checks.jobs.failure import Failure
from seatrial.checks.jobs.links import between_ranks, of_operator
from seatrial.checks.jobs.logs import announcements, ray_lines
from seatrial.checks.jobs.records import Container, Pod
from seatrial.checks.jobs.stages.first_failure import describe_failure, first_failure
from seatrial.checks.jobs.stages.stage import ALIVE, PODS, STARTED, with_probe_hint
from seatrial.checks.jobs.view import JobView
from seatrial.checks.network.policy import are_policies_enforced
from seatrial.checks.network.policy_fixes import allow_command
from seatrial.checks.report.wording import lasting, listed
from seatrial.workloads import Problem
from seatrial.workloads.ray import RayKind, shared_cluster

SHOWN_LINES = 3
NO_WGET = re.compile(r"wget: (command )?not found")
NO_RAY = re.compile(r"\bray: (command not found|not found|Permission denied)|No module named 'ray'")
MEND_DASHBOARD = (
    "If it timed out, let the head request at least 1 CPU, or raise RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT "
    "from 30. Otherwise install ray[default] in its image."
)


def should_be_forming(job: JobView) -> bool:
    """Also once its deadline has passed, if its pods were kept to say why."""
    is_past_deadline = "DeadlineExceeded" in ray_failures.status_of(job, "reason")
    return (job.is_active or is_past_deadline) and not job.advances


@rule("job.ray-cluster-awaited", PODS, owner="job")
def cluster_awaited(job: JobView) -> Iterator[Claim]:
    """A RayJob waits for a shared RayCluster that does not exist, or does not get ready."""
    is_initializing = ray_failures.status_of(job, "jobDeploymentStatus") == "Initializing"
    if not job.is_active or not is_initializing or not (name := shared_cluster(job.body)):
        return
    if absent := job.events("RayClusterNotFound"):
        yield Claim(
            subject=job.subject,
            summary=f"{job.title} waits for the RayCluster {name}, which is not in {job.namespace}.",
            evidence=[absent[0]["message"]],
            fix="Make that cluster in the job's namespace, or submit the job again with the right clusterSelector.",
            confidence="likely",
            severity="error" if job.age > job.patience.grace else "warning",
        )
    elif job.age > job.patience.first_step:
        yield Claim(
            subject=job.subject,
            summary=f"{job.title} has waited {lasting(job.age)} for the RayCluster {name} to be ready.",
            evidence=["KubeRay submits a job only once the head and all the workers are Ready"],
            fix=f"Mend that cluster. To learn how: seatrial why raycluster/{name} -n {job.namespace}",
            confidence="likely",
            lacks=[*of_operator(job), Loss.PROGRESS],
        )


@rule("job.ray-not-ready", STARTED, owner="job")
def not_ready(job: JobView) -> Iterator[Claim]:
    """A Ray head or worker runs, and does not get Ready. KubeRay submits no job until all of them are."""
    if not should_be_forming(job):
        return
    for pod in ray_pods.nodes_in(job.record):
        container = ray_pods.first_container(pod)
        if pod["ready"] or pod["lost_at"] or not container["running_since"] or _has_stopped_sidecar(pod):
            continue
        seconds = job.since(container["running_since"])
        events = (each["message"] for each in job.events("Unhealthy", about=pod["name"]))
        probe = next((each for each in events if each.startswith(("Readiness", "Startup"))), "")
        if not (explanation := _why_not_ready(job, container, probe, seconds)):
            continue
        role = "head" if pod is ray_pods.head_in(job.record) else "worker"
        evidence = [f"the kubelet says: {probe.strip()}"] if probe else []
        evidence += explanation.evidence
        if role == "head" and (waiting := [each["name"] for each, _ in ray_pods.waiting_workers(job.record)]):
            evidence.append(f"these wait for it in Init: {listed(waiting)}")
        yield Claim(
            subject=job.subject,
            summary=f"The Ray {role} {pod['name']} is not Ready after {lasting(seconds)}. {explanation.cause}",
            evidence=[*evidence, *pod["changes"]],
            fix=explanation.fix,
            confidence="certain" if explanation.is_proved else "likely",
            lacks=[] if explanation.is_proved else [Loss.PROGRESS],
        )
        return


def _has_stopped_sidecar(pod: Pod) -> bool:
    """Such as the submitter or the autoscaler. That alone keeps a pod from being Ready."""
    return any(not each["init"] and not each["running_since"] for each in pod["containers"])


def _why_not_ready(job: JobView, container: Container, probe: str, seconds: float) -> Explanation | None:
    """None while it may only be slow."""
    log = container.get("log", [])
    if NO_WGET.search(probe):
        return Explanation(
            cause=f"KubeRay's probe runs wget, which {container['image']} does not have.",
            fix="Install wget in the image. With Ray 2.53 or later, set rayVersion instead: the probe is then HTTP.",
            is_proved=True,
        )
    if started_at := next((at for at, line in log if ray_lines.STARTED.search(line)), None):
        if job.since(started_at) < job.patience.overdue:
            return None
        fix = (
            "Remove a readinessProbe of your own, or correct what it tests. KubeRay's asks Ray's dashboard agent, "
            "which needs ray[default] in the image, and enough CPU to answer in time."
        )
        if "statuscode: 404" in probe:
            fix = f"Set rayVersion to the image's own version of Ray, by which KubeRay chooses its probe. {fix}"
        evidence = [f"| {line}" for line in filter(None, [ray_lines.latest(log, ray_lines.NO_DASHBOARD)])]
        return Explanation(cause="Ray has started in it, and its probe fails.", fix=fix, evidence=evidence)
    if seconds < job.patience.first_step:
        return None
    if "log" not in container:
        fix = "Correct what the probe's message names, or ask again as someone who may read its log."
        return Explanation(cause="Its probe fails.", fix=fix, evidence=["its log was not read"])
    if announcements.unfinished_in(log) and job.since(log[-1][0]) < job.patience.preparation:
        return None
    return Explanation(
        cause="Ray has not started in it.",
        fix="KubeRay runs the container's own command first, and `ray start` only when that has ended, so remove it or "
        "let it end. If it has none, give the container at least 1 CPU and 2Gi, and correct what its log names.",
        evidence=[f"| {line}" for _, line in log[-SHOWN_LINES:]] or ["its log is empty"],
    )


@rule("job.ray-worker-waits", STARTED, owner="job")
def worker_waits(job: JobView) -> Iterator[Claim]:
    """A Ray worker stays in Init because it cannot reach the head's GCS, though the head is Ready."""
    head = ray_pods.head_in(job.record)
    if not should_be_forming(job) or not head or not head["ready"] or not isinstance(job.kind, RayKind):
        return
    head_seconds = job.since(ray_pods.first_container(head)["running_since"])
    for pod, container in ray_pods.waiting_workers(job.record):
        seconds, log = min(job.since(container["running_since"]), head_seconds), container.get("log", [])
        fix = "See that pods on its node reach the cluster's DNS, and the head on every port."
        claim = Claim(
            subject=job.subject,
            summary=f"The Ray worker {pod['name']} has not reached the head's GCS in {lasting(seconds)}.",
            evidence=[f"the head {head['name']} is Ready", *(f"| {line}" for _, line in log[-2:]), *pod["changes"]],
            fix=with_probe_hint(job, fix, probe="tests both"),
            confidence="likely",
            lacks=[*between_ranks(job), Loss.PROGRESS],
        )
        explained = with_obstacle(job, pod, claim, job.kind.resolver_problem(job.body, pod["role"]))
        if not explained and ray_lines.latest(log, NO_RAY):
            summary = f"The Ray worker {pod['name']} stays in Init, because {container['image']} cannot run `ray`."
            fix = "Give the workers an image that has the head's Ray on its PATH, for the user that they run as."
            explained = replace(claim, summary=summary, fix=fix, confidence="certain", lacks=[])
        if seconds > (job.patience.rendezvous if explained else job.patience.first_step):
            yield explained or claim
            return


def with_obstacle(job: JobView, pod: Pod, claim: Claim, problem: Problem | None) -> Claim | None:
    """The claim that a pod does not reach the head, with its cause, if the spec or a network policy shows one."""
    if problem:
        summary = f"{claim.summary} {problem.summary}"
        return replace(claim, summary=summary, fix=problem.fix, snippet=problem.snippet, confidence="certain", lacks=[])
    reach, is_enforced = pod.get("reach"), are_policies_enforced(job.snapshot)
    if not reach or is_enforced is False:
        return None
    namespace = f"namespace/{job.namespace}"
    claim = replace(claim, confidence="certain" if is_enforced else "likely", owner="platform")
    if policies := reach.get("head_blocked_by"):
        return replace(
            claim,
            summary=f"{claim.summary} The network policy {listed(sorted({p['name'] for p in policies}))} blocks that.",
            evidence=[*claim.evidence, f"it allows no such {policies[0]['direction']} for these pods' labels"],
            fix=f"Let the pods of {job.namespace} reach each other on every port.",
            fix_command=allow_command(job.namespace, policies, {"peers": [{"podSelector": {}}]}),
            lacks=Loss.RANDOM_PORTS.on(namespace),
        )
    if names := reach["dns_blocked_by"]:
        return replace(
            claim,
            summary=f"{claim.summary} The network policy {listed(names)} keeps it from the cluster's DNS.",
            fix="Allow its egress to the cluster's DNS servers, on port 53 over UDP and TCP.",
            lacks=Loss.NAMES.on(namespace),
        )
    return None


def first_failure_with(job: JobView, pattern: re.Pattern[str]) -> Failure | None:
    failure = first_failure(job) if ray_pods.is_ray(job.record) else None
    if not failure or failure.is_oom_kill or failure.pod["deleted"]:
        return None
    return failure if any(map(pattern.search, failure.lines)) else None


@rule("job.ray-version-mismatch", ALIVE, owner="job")
def version_mismatch(job: JobView) -> Iterator[Claim]:
    """A Ray worker exits because its Ray or its Python is not exactly the head's."""
    if not (failure := first_failure_with(job, ray_lines.VERSION_MISMATCH)):
        return
    versions = [f"{each[1]} {each[2]}" for each in map(ray_lines.VERSION.match, failure.lines) if each][-4:]
    summary = f"{failure.pod['name']} has another version of Ray or Python than the head, and cannot join it."
    if len(versions) == 4:
        theirs, own = versions[:2], versions[2:]
        summary = f"{failure.pod['name']} has {' and '.join(each for each in own if each not in theirs)}, and the head "
        summary += f"has {' and '.join(each for each in theirs if each not in own)}, so it cannot join."
    evidence = [f"it runs {failure.container['image']}"]
    if head := ray_pods.head_in(job.record):
        evidence.append(f"the head runs {ray_pods.first_container(head)['image']}")
    yield Claim(
        subject=job.subject,
        summary=summary,
        evidence=[*evidence, *describe_failure(job, failure)],
        fix="Give the head and every worker group one image, by a tag that does not move, and install no other Ray "
        "when they start. Even Python's patch level must be the same.",
        confidence="certain",
    )


@rule("job.ray-process-died", ALIVE, owner="job")
def process_died(job: JobView) -> Iterator[Claim]:
    """One of Ray's own processes in a head or a worker has ended, such as the raylet, and its container with it."""
    failure = first_failure_with(job, ray_lines.STARTED)
    if not failure or not ray_failures.has_lost_process(failure):
        return
    died = next(filter(None, map(ray_lines.PROCESS_DIED.search, failure.lines)), None)
    name, lacks = failure.pod["name"], between_ranks(job)
    summary = f"One of Ray's processes in {name} has ended."
    evidence = ["Ray had started, and its container exited without a word"]
    fix = (
        "Set PYTHONUNBUFFERED=1 and keep /tmp/ray in an emptyDir, and correct what that process's log there names. A "
        "head needs about 1 CPU and 2Gi, and a worker's raylet also exits when it has lost the head for a minute."
    )
    if died:
        summary, evidence = f"Ray's {died['process']} in {name} exited with {died['code']}.", [f"| {died.string}"]
    if died and died["code"] == "-9":
        summary = f"Ray's {died['process']} in {name} was killed, as by the kernel when memory runs out."
        fix, lacks = memory_fix(failure.container), []
    elif said := next(filter(ray_lines.NO_DASHBOARD.search, failure.lines), None):
        summary, evidence = f"The Ray head {name} exits because its dashboard does not start.", [f"| {said}"]
        if failure.error and failure.error.kind == "exception":
            evidence.append(f"| {failure.error.text}")
        fix, lacks = MEND_DASHBOARD, []
    yield Claim(
        subject=job.subject,
        summary=summary,
        evidence=[*evidence, *describe_failure(job, failure)],
        fix=fix,
        confidence="likely",
        lacks=[*lacks, Loss.PROGRESS],
    )
