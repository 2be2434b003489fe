"""The program of a RayJob: it gets its runtime env and its resources, and does not fail."""

import re
from collections.abc import Iterator
from textwrap import shorten

from seatrial.checks.engine.links import Loss
from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.jobs import ray_failures, ray_pods
from seatrial.checks.jobs.explanations import explain
from seatrial.checks.jobs.explanations.advice import SILENT_EXIT
from seatrial.checks.jobs.explanations.explanation import Crash, Explanation
from seatrial.checks.jobs.logs import error_lines, fatal_errors, known_errors, ray_lines
from seatrial.checks.jobs.logs.error_record import FatalError
from seatrial.checks.jobs.ray_failures import program_failure, status_of
from seatrial.checks.jobs.records import Log
from seatrial.checks.jobs.stages.first_failure import SUMMARY_LENGTH, quote_error, summarize
from seatrial.checks.jobs.stages.ray_nodes import first_failure_with
from seatrial.checks.jobs.stages.stage import ALIVE, TRAINS
from seatrial.checks.jobs.view import JobView
from seatrial.checks.report.wording import at_most, lasting
from seatrial.workloads import ray_groups
from seatrial.workloads.ray import RayJob, shared_cluster

SHOWN_LINES = 3
REPEAT_SECONDS = 90  # Ray reports a demand that is still unmet every 30 or 60 s
NAMES_ERROR = re.compile(r"(?i:\berror: )|\w(Error|Exception)\b.*: |[Tt]imed? ?out")
NOT_STARTED = re.compile(r"supervisor actor (failed to start within|could not be scheduled)")


def _shortened(line: str) -> str:
    return shorten(line, SUMMARY_LENGTH, placeholder=" ...").rstrip(".")


def _output_of_failed_program(job: JobView) -> Log:
    """From the submitter's log, or else the last lines that Ray has put in the job's status."""
    if not (message := program_failure(job)):
        return []
    logged = ray_lines.of_failed_program(ray_pods.submitter_log(job.record))
    return logged or [(job.facts["now"], line) for line in message[1:]]


def _fatal_error(job: JobView) -> FatalError | None:
    return fatal_errors.fatal_error_in(_output_of_failed_program(job))


@rule("job.ray-runtime-env-fails", ALIVE, owner="job")
def runtime_env_fails(job: JobView) -> Iterator[Claim]:
    """Ray cannot set up a job's runtime env: its packages do not install, or its working_dir cannot be had."""
    lines, error = program_failure(job), _fatal_error(job)
    fix = "Correct that entry of its runtime env. Packages that every run needs are better put in the image."
    if failure := first_failure_with(job, ray_lines.CANNOT_UPLOAD):
        lines = [line for line in failure.lines if ray_lines.CANNOT_UPLOAD.search(line)]
        fix = (
            "A path in runtimeEnvYAML is read in the submitter's pod, and uploaded from there. Mount it in "
            "submitterPodTemplate, name a .zip at a URL that the Ray pods reach, or put the code in the image."
        )
    elif not (lines and ray_lines.RUNTIME_ENV_FAILED.search(f"{lines[0]} {error.text if error else ''}")):
        return
    errors = list(dict.fromkeys(filter(NAMES_ERROR.search, lines))) or lines
    if unreachable := next(filter(error_lines.NO_CONNECTION.search, lines), None):
        errors = list(dict.fromkeys([unreachable, errors[-1]]))
        fix = (
            "The Ray pods do not reach that server. Put the packages and the code in the image, or name a server that "
            "they reach, as with PIP_INDEX_URL."
        )
    yield Claim(
        subject=job.subject,
        summary=f"The runtime env of {job.title} cannot be set up: {_shortened(errors[-1])}.",
        evidence=[f"| {line}" for line in errors[-SHOWN_LINES:]],
        fix=fix,
        confidence="certain",
    )


@rule("job.ray-out-of-memory", ALIVE, owner="job")
def out_of_memory(job: JobView) -> Iterator[Claim]:
    """Ray kills a job's tasks or actors when their pod is nearly out of memory. While it trains, it is a warning."""
    log, error = ray_pods.submitter_log(job.record), _fatal_error(job)
    if program_failure(job):
        log = _output_of_failed_program(job)
        # A kill that Ray got over is not why the program failed later, of an error of its own.
        if error and error.kind == "exception" and not error.search(ray_lines.OUT_OF_MEMORY):
            return
    elif not job.is_active:
        return
    kills = [entry for entry in log if ray_lines.OUT_OF_MEMORY.search(entry[1])]
    if not kills or (job.is_active and job.since(kills[-1][0]) > job.patience.silence):
        return
    where, evidence = "a pod", [f"| {kills[0][1]}"]
    if use := ray_lines.MEMORY_USE.search(ray_lines.latest(log, ray_lines.MEMORY_USE)):
        where = next((pod["name"] for pod in job.pods if pod["address"] == use["address"]), use["address"])
        evidence.append(f"{where} used {use['used']} of its {use['total']}")
    yield Claim(
        subject=job.subject,
        summary=f"Ray kills tasks or actors of {job.title}, because {where} is running out of memory.",
        evidence=[*evidence, "Ray acts before the kernel would, so no container shows OOMKilled"],
        fix="Raise that group's memory limit, or run fewer tasks in each pod by asking for more CPUs for each. If it "
        'is the head, keep tasks off it with num-cpus: "0" in its rayStartParams.',
        confidence="certain" if program_failure(job) else "likely",
        severity="warning" if job.advances else "error",
    )


@rule("job.ray-entrypoint-failed", ALIVE, owner="job")
def entrypoint_failed(job: JobView) -> Iterator[Claim]:
    """The program of a RayJob has failed or was stopped. No container shows that, since it runs inside the head."""
    if status_of(job, "jobStatus") == ray_failures.STOPPED and job.state == "failed":
        yield Claim(
            subject=job.subject,
            summary=f"The program of {job.title} was stopped through Ray, as by `ray job stop`.",
            evidence=[f"its jobStatus is {ray_failures.STOPPED}"],
            fix="Submit it again, if it should go on.",
            confidence="certain",
        )
    message = program_failure(job)
    if not message or any(any(each.judge(job)) for each in (runtime_env_fails, out_of_memory, demand_unmet)):
        return
    code, error = ray_lines.EXIT_CODE.search(message[0]), _fatal_error(job)
    if not code:
        yield Claim(
            subject=job.subject,
            summary=f"Ray has failed {job.title}: {_shortened(message[0])}.",
            evidence=[f"| {line}" for line in message[:SHOWN_LINES]],
            fix="Ray's own supervisor of the job did not last. See that the head has room for the program's driver, "
            "and is neither restarted nor preempted. Then submit the job again.",
            confidence="likely",
            lacks=[Loss.PROGRESS],
        )
        return
    if (signal := error_lines.SIGNALS.get(abs(int(code[1])) % 128)) and not 0 < int(code[1]) < 128:
        error = FatalError(kind="signal", at=job.facts["now"], text=f"it got {signal}", signal=signal)
    what, explanation = f"The entrypoint of {job.title} failed", _explain(job, error)
    is_named = error is not None and error.kind != "last words"
    has_pod_failed = any(not each.pod["deleted"] for each in job.failures)  # the program then only sees actors die
    summary = f"{what}, with exit code {code[1]}. {explanation.cause}".strip()
    yield Claim(
        subject=job.subject,
        summary=summarize(what, error, explanation) if error and is_named else summary,
        evidence=[*(quote_error(error) if error else []), *explanation.evidence, f"it exited with {code[1]}"],
        fix=explanation.fix,
        snippet=explanation.snippet,
        confidence="certain" if explanation.is_proved else "likely",
        lacks=[Loss.PROGRESS] if explanation.may_be_symptom or not is_named or has_pod_failed else [],
    )


def _explain(job: JobView, error: FatalError | None) -> Explanation:
    """As any crash, held against the head, in which the entrypoint runs."""
    if not error:
        return SILENT_EXIT
    if known := known_errors.known_error_in(error, [line for _, line in _output_of_failed_program(job)]):
        return Explanation(cause=f"It {known[0].meaning}.", fix=known[0].fix, snippet=known[0].snippet)
    if error.search(re.compile(r"ActorDiedError|RayActorError|NodeDiedError|WorkerCrashedError|Object\w*LostError")):
        fix = "Keep its pods from being killed or preempted, or let Ray start them again (max_restarts, FailureConfig)."
        return Explanation(cause="Ray lost the process or the pod that ran a task.", fix=fix, may_be_symptom=True)
    if head := ray_pods.head_in(job.record):
        return explain(Crash(job=job, pod=head, container=ray_pods.first_container(head), error=error))
    at = f"the code at {error.frame.file}:{error.frame.line}" if error.frame else "what this error names"
    return Explanation(fix=f"Correct {at}, or the image or the input that it needs, and submit the job again.")


@rule("job.ray-demand-unmet", TRAINS, owner="job")
def demand_unmet(job: JobView) -> Iterator[Claim]:
    """A Ray program waits for CPUs, GPUs or other resources that its cluster does not have."""
    if not isinstance(job.kind, RayJob) or job.advances:
        return
    message, problem = status_of(job, "message"), job.kind.entrypoint_problem(job.body)
    is_pending = job.is_active and status_of(job, "jobStatus") == "PENDING"
    if problem and (is_pending or NOT_STARTED.search(message)):
        evidence = [f"Ray says: {message}", *_offers(job)]
        yield Claim(
            subject=job.subject, summary=problem.summary, evidence=evidence, fix=problem.fix, confidence="certain"
        )
        return
    log, since = ray_pods.submitter_log(job.record), job.last_progress.at if job.last_progress else 0
    reports = [(at, line) for at, line in log if at > since and ray_lines.UNMET.search(line)]
    if not job.is_active or not reports or program_failure(job):
        return
    (first_at, _), (last_at, line) = reports[0], reports[-1]
    beyond = _beyond_every_pod(job, line)
    is_lasting = job.since(first_at) > job.patience.overdue and job.since(last_at) < REPEAT_SECONDS
    if not beyond and not is_lasting:
        return
    yield Claim(
        subject=job.subject,
        summary=f"{job.title} waits for resources that its Ray cluster {beyond or 'does not have free'}.",
        evidence=[f"| {line}", f"Ray first said so {lasting(job.since(first_at))} ago", *_offers(job)],
        fix="Ask for less in the program (num_gpus, num_cpus, ScalingConfig), or give a worker group more in its "
        "limits or its maxReplicas. A task, an actor or a bundle must fit in one pod.",
        confidence="certain" if beyond else "likely",
        lacks=[] if beyond else [Loss.PROGRESS],
        # Ray tells every job on a cluster of all the demands there.
        severity="warning" if shared_cluster(job.body) else "error",
    )


def _beyond_every_pod(job: JobView, line: str) -> str:
    """If the request in the line can never be met, the words that say so."""
    if not ray_lines.INFEASIBLE.search(line) or "cluster constraint" in line:
        return ""
    for resource, amount in ray_lines.AMOUNT.findall(line):
        most = ray_groups.most_in_one_pod(ray_pods.groups_in(job.record), resource)
        if most is not None and float(amount) > most:
            return f"can never give: it asks for {float(amount):g} {resource} in one pod, and the largest has {most:g}"
    return ""


def _offers(job: JobView) -> list[str]:
    lines = []
    for group in ray_pods.groups_in(job.record):
        offers = {resource: group.offers(resource) for resource in ("CPU", "GPU")}
        if amounts := " and ".join(f"{amount:g} {name}" for name, amount in offers.items() if amount is not None):
            lines.append(f"{group.title} has {amounts}" + ("" if group.is_head else " in each pod"))
    return at_most(lines)
