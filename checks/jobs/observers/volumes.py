"""The claim for which a job's pod waits. It is read only if the scheduler says that one is unbound."""

from seatrial.checks.harness.run import Run, if_allowed
from seatrial.checks.jobs.records import JobRecord
from seatrial.checks.storage.provisioning import UnboundClaim, describe_unbound
from seatrial.kube import CLAIMS, PODS, Object


def add_to(run: Run, record: JobRecord) -> None:
    waiting = next((pod for pod in record["pods"] if "unbound" in (pod["unschedulable"] or "")), None)
    if waiting and (found := if_allowed(lambda: _unbound_claims(run, waiting["name"], waiting["namespace"]))):
        record["unbound_claim"] = found[0]


def _unbound_claims(run: Run, pod: str, namespace: str) -> list[UnboundClaim]:
    spec: Object = (run.kube.find(PODS, pod, namespace) or {}).get("spec", {})
    names = [
        each["persistentVolumeClaim"]["claimName"]
        for each in spec.get("volumes", [])
        if "persistentVolumeClaim" in each
    ]
    claims = (run.kube.find(CLAIMS, name, namespace) for name in names)
    described = [describe_unbound(run, claim) for claim in claims if claim and claim["status"]["phase"] == "Pending"]
    return [claim for claim in described if not claim["waits_for_pod"]]
