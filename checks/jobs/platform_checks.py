"""Which checks of the platform a job's state calls for."""

from seatrial.checks.engine.rule import apply, rules_in
from seatrial.checks.harness.pod_records import NO_SANDBOX
from seatrial.checks.jobs import ray_pods
from seatrial.checks.jobs.stages import collectives, processes, rendezvous, stacks
from seatrial.checks.jobs.stages.kueue_down import waits_for_kueue
from seatrial.checks.jobs.stages.refusals import WEBHOOK_FAILED, job_refusal
from seatrial.checks.jobs.view import JobView

NETWORK_PROBES = {"network.pairs", "network.packets", "network.services", "dns.servers", "dns.names", "dns.headless"}


def is_in_doubt(job: JobView) -> bool:
    """Whether the platform may be at fault."""
    if job.dry_run:
        return _calls_failing_webhook(job)
    if job.ranks and job.ranks.is_at_a_standstill:  # its log may not show that yet
        return True
    return (job.is_active and not job.advances) or job.state == "failed"


def is_explained_inside(job: JobView) -> bool:
    """Whether its ranks show a fault of its own, which no test of the network could explain."""
    claims = apply(rules_in(processes, rendezvous, stacks, collectives), job).claims
    return any(claim.severity == "error" and not claim.lacks for _, claim in claims)


def checks_for(job: JobView, *, may_probe: bool) -> set[str]:
    """Their ids. Those that start probe pods are left out, unless `may_probe`."""
    if waits_for_kueue(job):
        return {"operator.controllers"}
    if not is_in_doubt(job):
        return {"cluster.nodes"} if job.is_active else set()
    reads, probes = {"cluster.nodes"}, set()
    if job.kind.operator and job.is_active and (job.missing or not job.pods or ray_pods.is_ray(job.record)):
        reads.add("operator.controllers")
    is_ignored = any(not pod["node"] and pod["unschedulable"] is None for pod in job.live)
    if job.is_active and (is_ignored or not job.pods):
        reads.add("cluster.control-plane")
    if _calls_failing_webhook(job):
        reads |= {"operator.controllers", "webhook.config", "network.plugin"}
        probes |= {"webhook.calls", "registry.pull", *NETWORK_PROBES}
    if any(pod["unschedulable"] and pod["gpus"] for pod in job.live):
        reads.add("gpu.count")
    has_peers = len(job.pods) > 1 and job.kind.ranks_meet(job.body)
    if job.nodes and (has_peers or job.events(NO_SANDBOX)):
        reads.add("network.plugin")
        probes |= {"network.policy", *NETWORK_PROBES}
    return reads | probes if may_probe else reads


def _calls_failing_webhook(job: JobView) -> bool:
    messages = [job_refusal(job), *(event["message"] for event in job.record["events"])]
    if job.dry_run:
        messages += [each.get("refusal", "") for each in job.dry_run["pods"]]
    return any(WEBHOOK_FAILED in message for message in messages)
