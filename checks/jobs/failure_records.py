"""What a snapshot holds about the circumstances of a failure. Bundles store these as JSON, like those of records.py."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from seatrial.checks.harness.network_policies import BlockingPolicy

CommandFlaw = Literal[
    "several words in one item",
    "variable without shell",
    "undefined reference",  # a $(NAME) that its `env` does not define
    "operator without shell",  # such as && or |
    "words after script",  # those after the script of `sh -c`, which the script does not read
    "script of one word",  # as in [sh, -c, python, train.py]
]


class Mount(TypedDict):
    path: str
    volume: str
    type: str  # the volume's field, such as emptyDir or persistentVolumeClaim
    source: str  # the name of its claim, ConfigMap or Secret, or its path on the host or the server
    is_read_only: bool
    has_sub_path: bool
    size_limit: str | None
    is_in_memory: bool
    files: list[str]  # if the volume lists its items
    is_executable: bool  # by its defaultMode


class Probe(TypedDict):
    kind: str  # "livenessProbe" or "startupProbe"
    seconds: int  # after which it kills a container that has never answered


class Setup(TypedDict):
    mounts: list[Mount]
    unmounted: list[Mount]  # the pod's other volumes, each as another container mounts it, or with no path
    user: int | None  # None if the image chooses
    fs_group: int | None
    is_root_read_only: bool
    working_dir: str
    variable_names: list[str]
    variable_sources: list[str]  # its envFrom, in words
    storage_limit: str | None
    uses_host_network: bool
    dns_policy: str
    has_command: bool
    has_arguments: bool
    command_flaws: list[CommandFlaw]
    probes: list[Probe]


class Workers(TypedDict):
    """The container in which mpirun starts the ranks, whose errors then appear in the launcher's log."""

    role: str
    image: str | None
    memory: str | None
    setup: Setup


class Reach(TypedDict):
    """What a pod that could not connect to something is able to reach."""

    services: dict[str, list[int]] | None  # the ports of each in its namespace; None if we may not list them
    dns_blocked_by: list[str]  # the names of network policies
    outside_blocked_by: list[str]
    limited_by: list[str]  # all that restrict its egress
    head_blocked_by: NotRequired[list[BlockingPolicy]]  # only of a pod that waits for a Ray head
