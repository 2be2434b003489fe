"""Finds the job that the user has named, whatever its kind."""

from collections.abc import Callable, Iterable
from typing import NoReturn

from seatrial import workloads
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness.run import Run
from seatrial.checks.jobs.observers import listing
from seatrial.checks.jobs.observers.family import Family, is_owned_by
from seatrial.checks.jobs.observers.listing import distinct, stripped
from seatrial.checks.jobs.observers.owners import Owners
from seatrial.checks.jobs.view import kind_of
from seatrial.errors import UsageError, suggest
from seatrial.kube import PODS, Forbidden, KubeError, Object, Resource
from seatrial.kube.objects import labels_of, name_of
from seatrial.threads import each_in_background
from seatrial.workloads import Workload


class NoSuchJob(UsageError):
    def __init__(self, message: str, namespace: str) -> None:
        super().__init__(message)
        self.namespace = namespace
        self.asked = Snapshot()  # which cluster was asked; `why` fills it in


def named(run: Run, target: str) -> list[Family]:
    """One job, unless the object with that name only holds other jobs."""
    prefix, _, name = target.rpartition("/")
    if not name:
        raise UsageError("name a job, as NAME, KIND/NAME or pod/NAME")
    word, _, group = prefix.lower().partition(".")
    kinds, search = kinds_called(word, group), _Search(run)
    found = search.get(kinds, name) or search.among_owners(name, lambda kind: _may_mean(word, kinds, kind))
    if not found:
        search.give_up(target, word, kinds)
    found = [job for job in found if word == kind_of(job).word and not group] or found
    if len(found) > 1:
        choices = " or ".join(f"{kind_of(job).word}/{name}" for job in found)
        raise UsageError(f"several jobs are called {name}: say {choices}")
    return search.families_of(search.job_of_pod(found[0]) if _is_pod(found[0]) else found[0])


def kinds_called(word: str, group: str) -> list[Workload]:
    kinds = [kind for kind in workloads.KINDS if word in ("", kind.word, kind.kind.lower(), kind.plural, *kind.aliases)]
    return [kind for kind in kinds if group and group.endswith(kind.group) and kind.group] or kinds


def _may_mean(word: str, kinds: list[Workload], kind: str) -> bool:
    """Of a kind that no file reads we know neither the plural nor the short name, such as `deploy`."""
    if word and kinds:
        return any(each.kind == kind for each in kinds)
    return kind.lower().startswith(word) or word.startswith(kind.lower().removesuffix("y"))


def _is_pod(body: Object) -> bool:
    return bool(body["kind"] == PODS.kind)


def _is_job(body: Object) -> bool:
    """Whether a file of its kind can answer for its pods."""
    kind = workloads.kind_of(body)
    return kind is not None and not kind.is_wrapper and not _is_pod(body)


def _topmost(found: Iterable[Object]) -> list[Object]:
    """Of objects with one name, those that no other of them owns."""
    each_once = distinct(list(found))
    return [body for body in each_once if not any(is_owned_by(body, other) for other in each_once)]


class _Search:
    def __init__(self, run: Run) -> None:
        self._run, self._owners = run, Owners(run)
        self._errors: dict[Workload, KubeError] = {}

    def get(self, kinds: Iterable[Workload], name: str) -> list[Object]:
        """A job of a specific kind wins over one of a general kind, and that over one which rarely trains."""

        def generality(job: Object) -> tuple[bool, bool]:
            return kind_of(job).is_general, kind_of(job).rarely_trains

        found = _topmost(filter(None, each_in_background(lambda kind: self._find(kind, name), list(kinds))))
        return [job for job in found if generality(job) == min(map(generality, found))]

    def _find(self, kind: Workload, name: str) -> Object | None:
        try:
            body = self._run.kube.find(Resource.of(kind), name, self._run.namespace)
        except KubeError as error:
            if kind.operator and not isinstance(error, Forbidden):
                raise
            self._errors[kind] = error
            return None
        return body | kind.header if body else None

    def among_owners(self, name: str, is_wanted: Callable[[str], bool]) -> list[Object]:
        """For a kind that no file reads, or that we may not read."""

        def highest_in(chains: list[list[Object]]) -> list[Object]:
            named = ([each for each in chain if name_of(each) == name and is_wanted(each["kind"])] for chain in chains)
            return _topmost(each[-1] for each in named if each)

        return highest_in(self._owners.chains) or highest_in(self._owners.chains_from_events(name))

    def give_up(self, target: str, word: str, kinds: list[Workload]) -> NoReturn:
        namespace = self._run.namespace
        if not kinds:
            known = suggest(word, {kind.word for kind in workloads.KINDS})
            raise UsageError(f"{word} is no kind of job, and no pod in {namespace} belongs to {target}; {known}")
        for error in self._errors.values():
            if not isinstance(error, Forbidden):
                raise error
        # The right to read only a general kind does not let us say that there is no such job.
        telling = [kind for kind in kinds if not kind.is_general] or kinds[:1]
        if all(kind in self._errors for kind in telling):
            refusal = self._errors[telling[0]]
            raise KubeError(f"we may read no such job in {namespace}, so check that namespace's name: {refusal}")
        others = [name_of(family.job) for family in listing.every(self._run, namespace).families]
        hint = suggest(target.rpartition("/")[2], others) if others else "we see no training job there"
        raise NoSuchJob(f"there is no job or pod {target} in {namespace}; {hint}", namespace)

    def job_of_pod(self, pod: Object) -> Object:
        """The nearest job above it, or else its last owner. A JobSet's pod leads to the JobSet, not to a batch Job."""
        job = self._job_by_label(pod)
        if not job:
            chain = self._owners.chain(pod)
            job = next(filter(_is_job, chain), chain[-1])
        while (owner := self._owners.owner_of(job)) and _is_job(owner):
            if not Family(owner).has_child(job["kind"], name_of(job)):
                break
            job = owner
        return job

    def _job_by_label(self, pod: Object) -> Object | None:
        """This needs no right to read what stands between them."""
        labels = labels_of(pod)
        kinds = [kind for kind in workloads.KINDS if kind.job_label in labels and not kind.is_wrapper]
        if not kinds:
            return None
        label = kinds[0].job_label
        found = self.get((kind for kind in kinds if kind.job_label == label), labels[label])
        # Jobs of several kinds may have this name and use the same label.
        return min(found, key=lambda job: not is_owned_by(pod, job), default=None)

    def families_of(self, top: Object) -> list[Family]:
        kind = kind_of(top)
        if _is_job(top) or (kind.pod_selector(top) and not kind.is_wrapper):
            return [self._family(top, listing.wrappers_of(top))]
        chains = _below(top, self._owners.chains + self._owners.chains_from_events(name_of(top)))
        jobs = [next(filter(_is_job, reversed(chain)), None) for chain in chains]
        has_own_pods = any(_is_pod(chain[0]) and not job for chain, job in zip(chains, jobs, strict=True))
        if any(jobs) and not has_own_pods:
            above = frozenset({top["metadata"]["uid"]})
            return [self._family(job, above) for job in _current(distinct(list(filter(None, jobs))))]
        between = frozenset(each["metadata"]["uid"] for chain in chains for each in chain if not _is_pod(each))
        return [self._family(top, between)]

    def _family(self, job: Object, relatives: frozenset[str]) -> Family:
        children = (child for child in self.get(kind_of(job).children(), name_of(job)) if is_owned_by(child, job))
        return Family(stripped(job), next(map(stripped, children), None), relatives)


def _below(top: Object, chains: list[list[Object]]) -> list[list[Object]]:
    """The part beneath this object of each chain that passes through it."""
    found = []
    for chain in chains:
        uids = [each["metadata"].get("uid") for each in chain]
        if top["metadata"]["uid"] in uids[1:]:
            found.append(chain[: uids.index(top["metadata"]["uid"], 1)])
    return found


def _current(jobs: list[Object]) -> list[Object]:
    """Without the earlier runs that a CronJob or a sweep keeps."""
    oldest_first = sorted(jobs, key=lambda job: job["metadata"]["creationTimestamp"])
    newest = {job["kind"]: job for job in oldest_first}
    return [job for job in jobs if job is newest[job["kind"]] or workloads.state(job) in ("active", "suspended")]
