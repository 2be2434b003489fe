"""What the rules on a job's spec are given."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from seatrial.checks.engine.rule import Claim
from seatrial.checks.report.results import Confidence, Severity
from seatrial.checks.report.wording import dotted
from seatrial.checks.spec.members import Member, Neighbours, expected_members
from seatrial.launch import Flaw, flaws_of
from seatrial.workloads import Object, Path, Problem, Role, Workload

SPEC = "job.spec"
PLACEHOLDER = re.compile(r"\$\{?\w|\{\{|<[\w -]+>|\{\w+\}")
# An image's repository has no capital letters, so such a word in one was meant to be replaced.
IMAGE_PLACEHOLDER = re.compile(r"^[^:@]*(?:[A-Z]{2,}_[A-Z]{2,}|(?<![\w.-])[A-Z]{4,}(?![\w.-])|\byour[-_])")


class Manifest:
    """Something with fields, on which rules make claims."""

    def __init__(self, subject: str) -> None:
        self.subject = subject

    def claim(
        self,
        path: Path,
        *,
        summary: str,
        fix: str,
        confidence: Confidence,
        severity: Severity = "error",
        evidence: Sequence[str] = (),
        snippet: str = "",
    ) -> Claim:
        """On the field at this path. With no other evidence, the path is the evidence."""
        return Claim(
            subject=self.subject,
            summary=summary,
            evidence=evidence or [f"at {dotted(path)}"],
            fix=fix,
            confidence=confidence,
            severity=severity,
            snippet=snippet,
            path=path,
        )


class Spec(Manifest):
    """A job whose fields have the right types, though any may be missing. Its subject is KIND/NAME, unless given."""

    def __init__(
        self,
        kind: Workload,
        job: Object,
        *,
        subject: str | None = None,
        neighbours: Neighbours | None = None,
        live_members: Iterable[Member] | None = None,
    ) -> None:
        self.kind, self.job = kind, job
        self.neighbours = neighbours or Neighbours()
        self.is_live, self._live_members = live_members is not None, live_members or ()
        self.metadata: Object = job.get("metadata") or {}
        self.fields: Object = job.get("spec") or {}
        self.name: str = self.metadata.get("name") or ""
        self.namespace: str = self.metadata.get("namespace") or ""
        super().__init__(subject or f"{kind.word}/{self.name or self.metadata.get('generateName') or ''}")

    @cached_property
    def roles(self) -> list[Role]:
        return self.kind.roles(self.job)

    @cached_property
    def own_names(self) -> set[str]:
        """The names, hostnames and subdomains of its pods."""
        return {name for member in self.members for name in (member.name, member.hostname, member.subdomain)}

    @cached_property
    def members(self) -> list[Member]:
        """Its pods: those that it has if it is live, and otherwise those that it would get."""
        if self.is_live:
            return list(self._live_members)
        return list(expected_members(self.kind, self.job, self.neighbours.config_maps))

    @cached_property
    def flaws(self) -> list[tuple[str, Path, Flaw]]:
        """Those of its commands and variables, each with the pod or the role that has it, and its path."""
        if self.is_live:
            return [(member.name, member.path, flaw) for member in self.members for flaw in member.flaws]
        found = []
        for role in self.kind.launch_roles(self.job):
            pod = {"metadata": {"annotations": role.metadata("annotations")}, "spec": role.pod}
            for path, container in self.kind.commands(self.job, [role]):
                flaws = flaws_of(pod, container, self.neighbours.config_maps)
                found += [(f"the role {role.name}", path, flaw) for flaw in flaws]
        return found

    @cached_property
    def size(self) -> int:
        """How many pods it runs at once."""
        return max(sum(role.replicas for role in self.kind.launch_roles(self.job)), len(self.members))

    @property
    def has_all_members(self) -> bool:
        return len(self.members) == self.size

    def report(self, problem: Problem, *, confidence: Confidence, severity: Severity = "error") -> Claim:
        """The claim on a problem that the job's kind has found."""
        return self.claim(
            problem.path,
            summary=problem.summary,
            fix=problem.fix,
            snippet=problem.snippet,
            confidence=confidence,
            severity=severity,
        )
