"""The findings on a part that lacks something beside a pod. They are made only when its work is seen to be missing."""

import json
from collections import defaultdict
from collections.abc import Iterator

from seatrial.checks.engine.links import Link, Loss
from seatrial.checks.engine.rule import Claim, Command
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.network.policy import are_policies_enforced
from seatrial.checks.network.policy_fixes import allow_command
from seatrial.checks.parts.health import HEALTH, PartView, quoted, views
from seatrial.checks.parts.known_errors import NO_CONNECTION
from seatrial.checks.parts.records import Denial, Parts, Surroundings
from seatrial.checks.parts.surroundings import API
from seatrial.checks.report.commands import json_patch, kubectl
from seatrial.checks.report.wording import at_most, lasting, listed
from seatrial.kube import Object

LEAST_REPEATS = 3
READS = ("get", "list", "watch")  # a cache needs all three, and logs only the first that it is refused


def _suspects(seen: Parts, snapshot: Snapshot) -> Iterator[tuple[PartView, Surroundings]]:
    return ((view, view.part["surroundings"]) for view in views(seen, snapshot) if "surroundings" in view.part)


def _is_idle(view: PartView) -> bool:
    return bool(view.symptom and view.symptom["lacks_work"]) or view.part["is_down"]


def _idled(view: PartView) -> list[Link]:
    """What is taken by a fault that keeps it from its work, and may make its pods fail."""
    return [*view.work(view.job.nodes), *Loss.PREREQUISITES.on(view.subject)]


@HEALTH.rule("parts.forbidden")
def forbidden(seen: Parts, snapshot: Snapshot) -> Iterator[Claim]:
    """A part's service account lacks a right: its log says so, and a SubjectAccessReview confirms it."""
    for view, around in _suspects(seen, snapshot):
        denials, account = around["denials"], around["account"]
        if not denials or not _is_idle(view):
            continue
        is_confirmed = all(each["is_confirmed"] for each in denials)
        rights = listed(dict.fromkeys(f"{each['verb']} {_resource(each)}" for each in denials))
        errors = (each for each in view.errors() if "forbidden" in each["text"])
        # No command grants them: whoever can get a line into that log, or name a workload so, would choose the rights.
        yield Claim(
            subject=view.subject,
            summary=f"{view.title} may not {rights}.",
            evidence=[
                *at_most(map(quoted, errors), 3),
                "a SubjectAccessReview confirms it" if is_confirmed else "no SubjectAccessReview could be made",
            ],
            fix=f"Restore the role and the binding of the service account {account} in {view.namespace}, as its "
            "release has them. Its log asks for these rules; grant only those that the release has too:",
            snippet="\n".join(f"- {json.dumps(rule)}" for rule in _rules(denials)),
            confidence="certain" if is_confirmed else "likely",
            severity=view.severity,
            takes=_idled(view),
        )


def _resource(denial: Denial) -> str:
    plural, slash, subresource = denial["resource"].partition("/")
    return f"{plural}.{denial['group']}".rstrip(".") + slash + subresource


def _rules(denials: list[Denial]) -> list[Object]:
    verbs: dict[tuple[str, str], set[str]] = defaultdict(set)
    for each in denials:
        verbs[each["group"], each["resource"]].update(READS if each["verb"] in READS[1:] else [each["verb"]])
    return [{"apiGroups": [group], "resources": [name], "verbs": sorted(own)} for (group, name), own in verbs.items()]


@HEALTH.rule("parts.no-leader")
def no_leader(seen: Parts, snapshot: Snapshot) -> Iterator[Claim]:
    """A part is Ready and idle: its leader lease is held by someone else, or by a pod of its own that has hung."""
    for view, around in _suspects(seen, snapshot):
        job, takeover = view.job, view.job.patience.takeover
        if not _is_idle(view) or not any(job.since(job.main(pod)["running_since"]) > takeover for pod in job.running):
            continue
        for lease in around["leases"]:
            name, holder = f"the Lease {lease['name']} in {lease['namespace']}", lease["holder"]
            left, command = lease["seconds"] - lease["age"], None
            if lease["pod"] and left < -takeover:
                summary = f"{view.title} has hung: its leader, {lease['pod']}, no longer renews {name}."
                fix = "Delete that pod, so that a new one takes the lead."
                line = kubectl("delete", f"pod/{lease['pod']}", "--ignore-not-found", namespace=view.namespace)
                command = Command(line=line, effect=f"The command deletes {lease['pod']}, and no job.")
            elif lease["pod"] or left < 0:  # it is about to take a lease that has lapsed, unless it may not
                continue
            elif left > takeover or lease["age"] > takeover:
                summary = f"{view.title} waits for {name}, which {holder} holds for another {lasting(left)}."
                fix = f"Make sure that {holder} no longer runs, and release the lease."
                path = "/spec/holderIdentity"
                release = [{"op": "test", "path": path, "value": holder}, {"op": "replace", "path": path, "value": ""}]
                if lease["namespace"] == view.namespace:  # only its log says that any other lease is its own
                    line = json_patch(f"lease/{lease['name']}", release, namespace=view.namespace)
                    command = Command(line=line, effect=f"If {holder} still runs, the command leaves two leaders.")
            else:
                summary = f"{view.title} waits for {name}, which another copy of it, {holder}, holds and renews."
                fix = f"Stop {holder}, or give one of the two a lease of another name."
            yield Claim(
                subject=view.subject,
                summary=summary,
                evidence=[
                    f"the lease lasts {lasting(lease['seconds'])}, and was renewed {lasting(lease['age'])} ago",
                    f"its pods are {listed(pod['name'] for pod in job.pods)}",
                ],
                fix=fix,
                fix_command=command,
                confidence="likely" if lease["pod"] else "certain",
                severity=view.severity,
                takes=[*view.work(job.nodes), *Loss.PROGRESS.on(view.subject)],
                lacks=[
                    *view.prerequisites,
                    *(link for pod in job.pods for link in view.path_from(pod, view.errors(pod))),
                ],
            )


@HEALTH.rule("parts.policy-blocks")
def policy_blocks(seen: Parts, snapshot: Snapshot) -> Iterator[Claim]:
    """A network policy in a part's namespace keeps it from the API server, or its callers from it."""
    if are_policies_enforced(snapshot) is False:
        return
    for view, around in _suspects(seen, snapshot):
        failures = [each for each in view.errors() if NO_CONNECTION.search(each["text"])]
        for barrier in around["barriers"]:
            peer, port, policies = barrier["peer"], barrier["port"], barrier["policies"]
            names, is_outward = listed(each["name"] for each in policies), policies[0]["direction"] == "egress"
            # A CNI's own policies may allow what Kubernetes' do not, so something must be seen to fail.
            if is_outward and (failures or view.part["is_down"]):
                effect, takes = f"keeps {view.job.name} from {peer}", _idled(view)
            elif not is_outward and peer != API and not view.part["is_down"]:
                effect, takes = f"keeps {peer} from {view.job.name}", view.work(view.job.nodes)
            elif not is_outward and view.symptom and view.symptom["lacks_answers"] and not view.part["is_down"]:
                effect, takes = f"keeps {peer} from {view.job.name}", view.answers
            else:
                continue
            rule = {"ports": [{"protocol": protocol, "port": port} for protocol in barrier["protocols"]]}
            yield Claim(
                subject=view.subject,
                summary=f"The network policy {names} in {view.namespace} {effect}.",
                evidence=[f"it selects those pods, and allows no such connection to port {port}"]
                + [quoted(each) for each in failures[:1]],
                fix=f"Allow {policies[0]['direction']} on port {port} in that policy. The command does, for any peer "
                "and for every pod that the policy selects.",
                fix_command=allow_command(view.namespace, policies, rule),
                confidence="certain" if is_outward and failures else "likely",
                severity=view.severity,
                takes=takes,
            )


@HEALTH.rule("parts.wrong-service")
def wrong_service(seen: Parts, snapshot: Snapshot) -> Iterator[Claim]:
    """The Service through which the API server calls a part has a selector or a target port that does not fit it."""
    for view, around in _suspects(seen, snapshot):
        if not view.symptom or not view.symptom["lacks_answers"]:
            continue
        for service in around["services"]:
            name = f"the Service {service['name']} in {view.namespace}"
            if "selector" in service:
                labels = listed(f"{key}={value}" for key, value in sorted(service["selector"].items()))
                summary, evidence = f"The selector of {name} matches no pod.", [f"{view.place} has no label {labels}"]
                fix = f"Give that Service the selector of {view.place}."
            elif view.symptom["is_refused"] or not service["target_port"].isdecimal():
                summary = f"The target port of {name} is {service['target_port']}, which its pods do not have."
                evidence = [f"the ports of {view.place} are {listed(service['ports']) or 'not declared'}"]
                fix = "Set that Service's targetPort to the port on which the webhook listens."
            else:
                continue
            yield Claim(
                subject=f"namespace/{view.namespace}/service/{service['name']}",
                summary=summary,
                evidence=evidence,
                fix=fix,
                confidence="likely",
                severity=view.severity,
                takes=[Loss.SERVER],
            )


@HEALTH.rule("parts.proxied")
def proxied(seen: Parts, snapshot: Snapshot) -> Iterator[Claim]:
    """A part has HTTPS_PROXY, and its NO_PROXY does not hold the API server's address."""
    for view, around in _suspects(seen, snapshot):
        address, errors = around["proxied_address"], view.errors()
        if address and _is_idle(view) and (errors or view.part["is_down"]):
            yield Claim(
                subject=view.subject,
                summary=f"{view.title} sends its requests for the API server to a proxy.",
                evidence=[f"it has HTTPS_PROXY, and its NO_PROXY lacks {address}", *map(quoted, errors[:1])],
                fix=f"Add {address}, or the range of the Services, to NO_PROXY in {view.place}.",
                confidence="certain" if any("proxyconnect" in each["text"] for each in errors) else "likely",
                severity=view.severity,
                takes=_idled(view),
            )


@HEALTH.rule("parts.logs-errors")
def logs_errors(seen: Parts, snapshot: Snapshot) -> Iterator[Claim]:
    """A part is Ready, its work is not done, and it logs the same error again and again. The error is quoted."""
    for view in views(seen, snapshot):
        if not (view.symptom and view.symptom["lacks_work"] and view.symptom["is_vague"] and view.duty.logs_tell):
            continue
        current = (each for each in view.errors() if view.job.since(each["at"]) < view.job.patience.slow_operator)
        errors = [
            each for each in current if each["count"] >= LEAST_REPEATS and each["pod"] not in view.part["troubled"]
        ]
        if not errors:
            continue
        pods = [pod for pod in view.job.pods if any(each["pod"] == pod["name"] for each in errors)]
        reading = view.read(errors)
        error = reading.error if reading else errors[0]["text"]
        summary = f"{view.title} is Ready, and keeps failing: {error.rstrip('.')}."
        yield Claim(
            subject=view.subject,
            summary=f"{summary} {reading.cause}" if reading else summary,
            evidence=at_most(map(quoted, errors), 4),
            fix=reading.fix if reading else f"Correct what that error names, or undo the last change to {view.place}.",
            confidence="likely",
            severity=view.severity,
            takes=view.work(pod["node"] for pod in pods),
            lacks=[*view.prerequisites, Loss.PROGRESS, *(link for pod in pods for link in view.path_from(pod, errors))],
        )
