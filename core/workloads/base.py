"""The questions that a kind of job answers. The defaults fit a kind that runs one pod from `spec.template`."""

import re
from collections.abc import Iterator, Mapping, Sequence

from seatrial.workloads.kept_fields import POD_TEMPLATE, Fields, fields
from seatrial.workloads.records import (
    Object,
    Path,
    PodSetup,
    Problem,
    RankCommand,
    Role,
    RuntimeRef,
    State,
    TrainingGroup,
    mappings_at,
    spec_of,
    state_by_conditions,
)
from seatrial.workloads.traits import Traits

OBJECT_NAME = r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?"
SERVICE_NAME = r"[a-z]([-a-z0-9]*[a-z0-9])?"


class Workload(Traits):
    def children(self) -> tuple["Workload", ...]:
        """The kinds that it runs as. A child has the name of the job that owns it."""
        return ()

    def operators(self) -> list[str]:
        """All that must work for it to get its pods."""
        return [kind.operator for kind in (self, *self.children()) if kind.operator]

    # The job as a whole.

    def state(self, job: Object) -> State:
        return state_by_conditions(job)

    def common_status(self, job: Object) -> Object:
        """Its status, with `phase`, `reason`, `message` and `conditions` where most kinds have them."""
        return job.get("status") or {}

    def wrapped_jobs(self, job: Object) -> list[tuple[Path, Object]]:
        """The manifests that a wrapper holds, each with its path. Whatever is malformed is passed over."""
        return []

    def looks_like_training(self, job: Object) -> bool:
        """Only a general kind or a wrapper ever says no. The job may be malformed."""
        return True

    def is_elastic(self, job: Object) -> bool:
        """Whether it can train with fewer pods than it asks for."""
        return False

    def runs_elsewhere(self, job: Object) -> str:
        """If it will get no pods in this cluster, the words that follow "it waits"."""
        spec = spec_of(job)
        manager = (spec.get("runPolicy") or spec).get("managedBy") or ""
        if manager.endswith("/multikueue"):
            return "on MultiKueue, which runs it in another cluster"
        return ""

    def waits_for(self, job: Object) -> str:
        """If its own operator holds it back for now, the words that follow "it waits"."""
        return ""

    def needs_pods(self, job: Object) -> bool:
        """Whether it cannot go on, for now, without pods of its own."""
        return True

    def shows_output(self, job: Object) -> bool:
        """Whether what its program prints reaches the log of one of its pods."""
        return True

    # Finding its pods.

    def pod_selector(self, job: Object) -> str:
        return self.selector_for_name(job["metadata"]["name"])

    def pod_selectors(self, job: Object) -> list[str]:
        """Together they match all its pods. Their owners then say which of the matches are its own."""
        return [self.pod_selector(job)]

    def child_names(self, job: Object) -> dict[str, str]:
        """By kind, a regular expression for the names of the objects that stand between it and its pods.

        Their pods and events are known by these names, so that no right to read those objects is needed.
        """
        if not self.has_batch_jobs:
            return {}
        roles = "|".join(re.escape(role.name.lower()) for role in self.roles(job))
        return {"Job": f"{re.escape(job['metadata']['name'])}-({roles}).*"}

    def selector_for_name(self, job_name: str) -> str:
        """For a job that does not exist yet, and that will not choose a selector of its own."""
        return f"{self.job_label}={job_name}"

    def pod_labels(self, job_name: str) -> dict[str, str]:
        """The labels by which webhooks and network policies know a worker of this kind."""
        return {self.job_label: job_name} if self.job_label else {}

    def role_of(self, pod_labels: Mapping[str, str]) -> str:
        """The name of a pod's role, in lower case. Empty if its labels do not say."""
        if not self.role_labels:
            return self.only_role
        return next((pod_labels[key].lower() for key in self.role_labels if key in pod_labels), "")

    # Its roles.

    def pod_templates(self, job: Object) -> list[tuple[Path, Object]]:
        """Each with its path in the job. Whatever is malformed is passed over."""
        if not self.templates:
            return []
        return mappings_at(job, f"spec.{self.templates}")

    def implied_templates(self, job: Object) -> list[tuple[Path, Object]]:
        """Those that the job leaves out and its operator makes up, each with the path at which it could stand."""
        return []

    def roles(self, job: Object) -> list[Role]:
        return [self.role_at(job, path, template) for path, template in self.pod_templates(job)]

    def role_at(self, job: Object, path: Path, template: Object) -> Role:
        return Role(name=self.only_role, replicas=1, path=path, template=template)

    def is_due(self, role: Role, *, others_are_ready: bool) -> bool:
        """Whether the role should have its pods by now."""
        return others_are_ready or not role.waits

    def is_rank(self, role_name: str) -> bool:
        """Whether the pods of that role run the training program, and so log what it prints."""
        return True

    def is_peer(self, role_name: str) -> bool:
        """Whether the pods of that role must reach the others on any port."""
        return True

    def ranks_meet(self, job: Object) -> bool:
        """Whether its pods, if it has several, may need to reach each other."""
        return True

    def training_group(self, job: Object) -> TrainingGroup:
        return TrainingGroup()

    def may_be_sweep(self, job: Object) -> bool:
        """Whether the pods of that group may be meant to train each on its own."""
        return False

    def launch_roles(self, job: Object) -> list[Role]:
        """The roles whose commands the job itself spells out."""
        return self.roles(job)

    def pod_setup(self, job: Object, role: Role, index: int) -> PodSetup | None:
        """For the pod with this index in its role. None if we do not know what the controller gives it."""
        return None

    def slots(self, job: Object) -> int | None:
        """How many processes its hostfile lets mpirun start, if there is such a limit."""
        return None

    # Its containers.

    def containers(self, job: Object) -> Iterator[tuple[Role, Path, Object]]:
        for role in self.roles(job):
            for key in ("initContainers", "containers"):
                for index, container in enumerate(role.pod.get(key) or []):
                    yield role, (*role.path, "spec", key, index), container

    def commands(self, job: Object, roles: Sequence[Role]) -> Iterator[tuple[Path, Object]]:
        """For these roles, the path of each main command, and the mapping that holds `command` and `args`."""
        for role in roles:
            for index, container in enumerate(role.pod.get("containers") or []):
                yield (*role.path, "spec", "containers", index, "command"), container

    def images(self, job: Object) -> Iterator[tuple[Path, str | None]]:
        for _, path, container in self.containers(job):
            yield (*path, "image"), container.get("image")

    def may_add_volume(self, job: Object, name: str) -> bool:
        return name in self.added_volumes

    # What its operator accepts. The job's fields have the right types, though any may be missing.

    def name_form(self, job: Object) -> str:
        """A regular expression."""
        return OBJECT_NAME

    def name_suffix(self, job: Object, role: Role) -> str:
        """The longest that is added to the job's name, where the whole must fit in 63 characters."""
        return ""

    def role_problems(self, job: Object) -> Iterator[Problem]:
        return iter(())

    def conflicts(self, job: Object) -> Iterator[Problem]:
        """Fields that contradict each other, or name a part that the job does not have."""
        return iter(())

    def ssh_key_problems(self, job: Object) -> Iterator[Problem]:
        return iter(())

    # What a bundle may keep. Never list a field that can hold a command, a variable or other free text.

    def kept_spec(self) -> Fields:
        return fields("suspend", template=POD_TEMPLATE)

    def kept_status(self) -> Fields:
        """Beyond the phase, times and conditions that are kept of every kind."""
        return {}

    # Making one.

    def trial_spec(self, template: Object, rank_command: RankCommand) -> Object:
        """The spec of a job that runs this pod template as two ranks. A kind with a `trial_order` needs it."""
        raise NotImplementedError(f"seatrial cannot make a {self.kind} from a pod template")

    def spec_naming_runtime(self, name: str) -> Object:
        """The least spec that names a runtime in the job's own namespace. A kind that `uses_runtime` needs it."""
        raise NotImplementedError(f"a {self.kind} names no runtime")

    def runtime_of(self, job: Object) -> RuntimeRef | None:
        return None

    def child_from(self, job: Object, runtime: Object) -> Object | None:
        """The child as its controller would make it from that runtime. None if we cannot tell."""
        return None
