"""What the lines of Ray's logs mean: those of `ray start` in a head or a worker, and those of a submitter."""

import re

from seatrial.checks.jobs.records import Log

# Of `ray start`
STARTED = re.compile(r"Ray runtime started|This command will now block forever")
BLOCKS = re.compile(r"Running subprocesses are monitored|Process exit logs will be saved")  # its last lines
NO_DASHBOARD = re.compile(r"Failed to start the dashboard")
PROCESS_DIED = re.compile(r"(?P<process>\w+) \[exit code=(?P<code>-?\d+)\]")
VERSION_MISMATCH = re.compile(r"Version mismatch: The cluster was started with")
VERSION = re.compile(r"^(Ray|Python): (\S+)$")

# Of the submitter, which shows what the program prints between lines of its own
OF_SUBMITTER = re.compile(r"\bcli\.py:\d+ -- ")
WAITS_FOR_DASHBOARD = re.compile(r"Waiting for Ray Dashboard GCS to become healthy")
CANNOT_SUBMIT = re.compile(r"Failed to connect to Ray at address")
CANNOT_UPLOAD = re.compile(r"must be an existing directory|exceeds the maximum size of")
SUBMITTED = re.compile(r"Job '\S+' submitted successfully|^Running entrypoint for job ")
JOB_FAILED = re.compile(r"(?:^|-- )Job '\S+' failed$")
STATUS_MESSAGE = re.compile(r"(?:^|-- )Status message: ")

# Of the program, or of the job's status
EXIT_CODE = re.compile(r"entrypoint command failed with exit code (-?\d+)")
RUNTIME_ENV_FAILED = re.compile(r"runtime_env setup failed|RuntimeEnvSetupError|Failed to set up runtime environment")
OUT_OF_MEMORY = re.compile(
    r"killed due to (the node running low on memory|memory pressure)|how to address the out of memory issue"
)
MEMORY_USE = re.compile(r"Memory on the node \(IP: (?P<address>[\w.:]+).* was (?P<used>[\d.]+GB) / (?P<total>[\d.]+GB)")
INFEASIBLE = re.compile(r"No available node types can fulfill")
UNMET = re.compile(
    rf"{INFEASIBLE.pattern}|resource request cannot be scheduled right now|worker group startup timed out"
    r"|could be due to the cluster not having enough resources"
)
AMOUNT = re.compile(r"'(CPU|GPU)': (\d+(?:\.\d+)?)")

_NEEDED = (STARTED, NO_DASHBOARD, SUBMITTED, JOB_FAILED, STATUS_MESSAGE, RUNTIME_ENV_FAILED, MEMORY_USE, UNMET)
_ANY_NEEDED = re.compile("|".join(each.pattern for each in (*_NEEDED, OUT_OF_MEMORY)))


def latest(log: Log, pattern: re.Pattern[str]) -> str:
    return next((line for _, line in reversed(log) if pattern.search(line)), "")


def needed(log: Log) -> Log:
    """The first and the last line of each kind that a rule reads."""
    candidates, kept = [entry for entry in log if _ANY_NEEDED.search(entry[1])], []
    for pattern in (*_NEEDED, OUT_OF_MEMORY):
        found = [entry for entry in candidates if pattern.search(entry[1])]
        kept += [*found[:1], *found[-1:]]
    return kept


def of_failed_program(log: Log) -> Log:
    """What it printed, without the submitter's lines and their repeat of its end. Empty unless the job has failed."""
    end = next((index for index, (_, line) in enumerate(log) if JOB_FAILED.search(line)), 0)
    return [entry for entry in log[:end] if not OF_SUBMITTER.search(entry[1]) and not entry[1].startswith("-----")]


def status_message(log: Log) -> list[str]:
    """The lines in which the submitter says why the job has failed."""
    for index, (_, line) in enumerate(log):
        if found := STATUS_MESSAGE.search(line):
            return [line[found.end() :], *(later for _, later in log[index + 1 :])]
    return []
