"""What is true of a kind of job, whichever job of it is at hand."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Traits:
    # What it is called.
    api_version: str
    kind: str
    plural: str
    short_name: str = ""  # only if kubectl would take its lower-case name for another kind
    aliases: tuple[str, ...] = ()  # other words that kubectl takes for it
    older_versions: tuple[str, ...] = ()  # those that are still served, with the same fields
    longest_name: int = 63  # of a job, with the suffix that its pods get
    order: int = 100  # its place among the kinds, wherever they are listed
    is_general: bool = False  # it also runs much that is not training, as a batch Job does
    rarely_trains: bool = False  # a general kind that mostly runs servers and tools, so that a GPU is no sign
    is_wrapper: bool = False  # it holds other jobs, which are diagnosed in its place once they exist
    lacks_labels: tuple[str, ...] = ()  # an object of this kind that has one of them is part of something else

    # Who runs it.
    operator: str = ""  # as the stack's settings call it; empty if they have none for this kind
    controller: str = "its controller"  # as a report calls it, if there is no such operator
    rival_operators: tuple[str, ...] = ()  # those that may claim the same kind, and so break it
    has_batch_jobs: bool = False  # batch Jobs stand between it and its pods
    places_pods: bool = False  # its operator chooses the nodes
    rolls_out: bool = False  # its template may be edited, so a pod may be from an earlier one
    refusal_reasons: tuple[str, ...] = ()  # of its events about pods that were refused, beside the usual ones
    trial_order: int | None = None  # `check` tries an operator by its served kind with the lowest; None for never

    # Its pods.
    job_label: str = ""  # on its pods, with the job's name; empty if there is none
    role_labels: tuple[str, ...] = ()  # on its pods, with the role's name; the first that is there counts
    templates: str = "template"  # the way from `spec` to its pod templates, where "*" is every role; or empty
    uses_runtime: bool = False  # its pod templates come from another object
    only_role: str = "worker"  # the name of its role, if it has no named ones
    leader: str = ""  # the role of which there can be only one pod
    container: str = ""  # the usual name of the training container
    needs_container_name: bool = False  # its operator configures only a container with that name

    # What its operator adds to them.
    added_containers: tuple[str, ...] = ()
    added_volumes: tuple[str, ...] = ()
    wait_container: str = ""  # the init container that waits for the leader's name to resolve
    adds_shm: bool = False  # it mounts memory at /dev/shm
    adds_probes: bool = False  # and goes on only when they pass

    # Its files.
    takes_any_field: bool = False  # its definition has no schema, so a dry run accepts a misspelt field
    distinctive_field: str = ""  # the field of `spec` by which it is known, even if `kind` is misspelt
    how_to_keep_pods: str = "restartPolicy: Never"  # what to write so that failed pods and their logs stay

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def header(self) -> dict[str, str]:
        return {"apiVersion": self.api_version, "kind": self.kind}

    @property
    def word(self) -> str:
        """As in WORD/NAME, for kubectl and in a report."""
        return self.short_name or self.kind.lower()
