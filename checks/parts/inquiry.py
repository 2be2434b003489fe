"""Asks whoever owes the step: which parts give what the unexplained findings lack."""

from dataclasses import dataclass

from seatrial.checks.engine.judge import apply_rules
from seatrial.checks.engine.links import CLUSTER, Link, Loss, resolved
from seatrial.checks.engine.ranking import SEVERITIES, causes
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.waivers import lowered_if_about_a_peer, with_waiver
from seatrial.checks.jobs import bugs
from seatrial.checks.jobs.claims import judge_job
from seatrial.checks.jobs.platform_checks import is_in_doubt
from seatrial.checks.jobs.records import JOBS
from seatrial.checks.jobs.view import views_in
from seatrial.checks.parts.discovery import Found, answers_of, work_of
from seatrial.checks.parts.duties import DUTIES
from seatrial.checks.parts.records import Symptom
from seatrial.kube.objects import name_of

MOST_JOBS = 50  # of `why -A`
GIVEN = {Loss.SERVER, *(loss for duty in DUTIES.values() for loss in (*duty.gives_node, *(x.loss for x in duty.gives)))}


@dataclass(frozen=True, kw_only=True)
class Inquiry:
    claims: list[Claim]  # those that nothing explains, and that lack what some part gives
    jobs: list[str]  # the names of the users' jobs in question

    def places(self, found: Found) -> set[str]:
        """The nodes, or the cluster, that lack what each of its pods gives its node."""
        lacked = (link for claim in self.claims for link in resolved(claim.lacks, claim.subject))
        own = (link.subject for link in lacked if link.loss in DUTIES[found.role].gives_node)
        return {subject for subject in own if subject == CLUSTER or subject.startswith("node/")}

    def symptom(self, found: Found) -> Symptom | None:
        of_nodes = [Link(loss, place) for loss in DUTIES[found.role].gives_node for place in self.places(found)]
        of_work = self._lacking(work_of(found.role, found.classes), everywhere=True) + self._lacking(of_nodes)
        of_answers = self._lacking(answers_of(found.namespace, list(map(name_of, found.services))))
        if not (claims := of_work + of_answers):
            return None
        return {
            "severity": min((claim.severity for claim in claims), key=SEVERITIES.index),
            "lacks_work": bool(of_work),
            "lacks_answers": bool(of_answers),
            "is_vague": all(claim.confidence != "certain" for claim in claims),
            "is_refused": any("connection refused" in line for claim in of_answers for line in claim.evidence),
        }

    def _lacking(self, links: list[Link], *, everywhere: bool = False) -> list[Claim]:
        """With `everywhere`, what is given to the cluster counts as given to every subject."""

        def is_given(lacked: Link) -> bool:
            return lacked in links or (everywhere and Link(lacked.loss, CLUSTER) in links)

        return [claim for claim in self.claims if any(map(is_given, resolved(claim.lacks, claim.subject)))]


def inquiry_into(snapshot: Snapshot) -> Inquiry:
    claims, names = apply_rules(snapshot).claims, list[str]()
    for job in views_in(snapshot) if JOBS in snapshot.checks else []:
        with bugs.isolating(job.body, job.facts["unread"]):
            if len(names) < MOST_JOBS and (is_in_doubt(job) or job.record.get("saw_workloads")):
                names.append(job.name)
                claims += judge_job(job).claims
    findings = (with_waiver(lowered_if_about_a_peer(each, snapshot), snapshot) for each in causes(claims))
    standing = [each for each in findings if not each.waived and each.severity != "note"]
    # A cause may stand for others of its id.
    keys = {(each.id, each.subject) for cause in standing for each in (cause, *cause.explains) if each.id == cause.id}
    unexplained = [claim for rule, claim in claims if (rule.id, claim.subject) in keys]
    return Inquiry(
        claims=[each for each in unexplained if GIVEN & {link.loss for link in resolved(each.lacks, each.subject)}],
        jobs=names,
    )
