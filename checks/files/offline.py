"""What can be said of files with no cluster."""

from dataclasses import dataclass, field, replace

from seatrial import workloads
from seatrial.checks.engine.rule import Claim, Claims, Judgement, apply, rules_in
from seatrial.checks.files import fields, kinds, neighbours, nni, shapes, texts
from seatrial.checks.files.files import Document, Input
from seatrial.checks.redaction.gate import learn
from seatrial.checks.report.results import Gap
from seatrial.checks.spec import LAUNCH_RULES, SPEC, SPEC_RULES, Spec
from seatrial.checks.spec.members import Neighbours

FILE_RULES = rules_in(fields, texts, nni)
ON_SHAPE = (fields.unknown_field, fields.wrong_type, fields.bad_value, fields.missing_field)
IN_SCRIPT = "a job inside a script or other text, which seatrial cannot read there: lint what it submits"


@dataclass(kw_only=True)
class Linted:
    """A job or an NNI config."""

    document: Document
    subject: str
    claims: Claims
    errors: list[str] = field(default_factory=list)  # of rules that raised
    spec: Spec | None = None  # of a job whose kind we know, without the fields that do not fit
    is_whole: bool = True  # all of its fields and roles fit

    def placed(self, claim: Claim) -> Claim:
        """With its file and line."""
        return replace(claim, file=self.document.file, line=self.document.node.line_of(claim.path))


def judge(given: Input) -> tuple[list[Linted], Claims, list[Gap]]:
    """What was read, the claims on what could not be, and the training that was seen and not judged."""
    linted, in_files = [], neighbours.by_namespace(given)
    gaps = [Gap(SPEC, file, IN_SCRIPT) for file in given.scripts]
    for document in given.documents:
        body = document.body
        learn(body)
        if document.is_job:
            linted.append(_job(document, in_files))
            kind = workloads.kind_of(body)
            if kind and kind.is_general and (why := kinds.why_inner_job_is_unread(body)):
                gaps.append(Gap(SPEC, document.place, why))
        elif (config := nni.Config(body)).is_for_kubeflow:
            linted.append(_linted(document, config.subject, apply(rules_in(nni), config)))
        elif why := kinds.why_unread(body):
            gaps.append(Gap(SPEC, document.place, why))
    gaps += [Gap(SPEC, each.document.place, error) for each in linted for error in each.errors]
    unreadable: Claims = [
        (fields.unreadable, claim) for file in given.unreadable for claim in fields.unreadable.judge(file)
    ]
    return linted, unreadable, gaps


def _linted(document: Document, subject: str, judgement: Judgement) -> Linted:
    return Linted(document=document, subject=subject, claims=judgement.claims, errors=[*judgement.errors.values()])


def _job(document: Document, in_files: dict[str, Neighbours]) -> Linted:
    kind = workloads.kind_of(document.body)
    if not kind:
        written = fields.WrittenJob(document.body)
        return _linted(document, written.subject, apply([fields.unknown_version], written))
    kept, mismatches = shapes.conform(kind, document.body)
    written = fields.WrittenJob(document.body, mismatches[: shapes.MOST_SHOWN])
    linted = _linted(document, written.subject, apply(ON_SHAPE, written))
    beside = neighbours.beside(in_files, (kept.get("metadata") or {}).get("namespace") or "")
    linted.spec = Spec(kind, kept, subject=written.subject, neighbours=beside)
    # A dropped field, such as a number of replicas, or a misspelt role would give a wrong picture of the launch.
    linted.is_whole = not mismatches and not any(kind.role_problems(kept))
    rules = [rule for rule in SPEC_RULES if linted.is_whole or rule not in LAUNCH_RULES]
    on_spec = apply([*rules, *rules_in(texts)], linted.spec)
    # A field that is wrong only because a part of it was dropped has been reported already.
    damaged = {each.path[:length] for each in mismatches for length in range(len(each.path) + 1)}
    damaged |= {(*each.path[:-1], each.wanted) for each in mismatches if each.how == "unknown"}
    linted.claims += [(rule, claim) for rule, claim in on_spec.claims if claim.path not in damaged]
    linted.errors += on_spec.errors.values()
    return linted
