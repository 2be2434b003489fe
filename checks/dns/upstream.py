"""dns.upstream: whether the resolvers to which the cluster's DNS forwards still answer."""

import re
import secrets
from collections.abc import Iterator

from typing_extensions import TypedDict

from seatrial.checks.dns import corefile
from seatrial.checks.dns.corefile import TO_READ_COREFILE, Corefile, absolute, covers, plugins_in
from seatrial.checks.dns.lookups import TO_LOOK_UP, Lookups, look_up, replicas_of
from seatrial.checks.engine.check import Check
from seatrial.checks.engine.links import Loss, on_nodes
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness import probes, reads
from seatrial.checks.harness.probes import Prober
from seatrial.checks.harness.run import NotObserved, Run
from seatrial.checks.report.wording import counted, listed
from seatrial.kube.objects import name_of

ROOT = "."
MOST_ASKERS, MOST_ZONES, MOST_LOGS = 3, 8, 4
# In CoreDNS's error about a query that it forwarded.
UNANSWERED = re.compile(r"(?:->|dial \w+ )(\S+:\d+)")


class Forward(TypedDict):
    zone: str
    upstreams: list[str]  # as the Corefile has them; empty if we could not read it
    logs_errors: bool


class Trial(Forward):
    outcomes: list[str]  # one from each node that asked
    unanswered: list[str]  # the addresses from which the server logged that it got no answer


class Upstreams(TypedDict):
    trials: list[Trial]
    server_nodes: list[str | None]


def observe(run: Run) -> Upstreams:
    """Asks for one made-up name in each zone that the Corefile forwards: a random label, under `.invalid` for the root.
    "No such name" is an answer, so a site without internet access passes. If the Corefile forwards nothing, nothing is
    asked."""
    forwards = _forwards(run.shared(corefile.read))
    if not forwards:
        return {"trials": [], "server_nodes": []}
    lookups = look_up(run, "server")
    working = {each["from"] for each in lookups["lookups"] if each["outcome"] == "ok" and each["protocol"] == "UDP"}
    askers = [probe for probe in run.shared(probes.start, run.namespace).probes if probe.node in working]
    label = secrets.token_hex(6)
    names = [f"{label}.{'invalid.' if each['zone'] == ROOT else each['zone']}" for each in forwards]
    plans = {probe: [{"name": name} for name in names] for probe in askers[:MOST_ASKERS]}
    answers = Prober(run).each("forward", plans, seconds=run.patience.upstream)
    if not answers:
        raise NotObserved("blocked", "blocked: no probe gets answers from the cluster's DNS")
    trials: list[Trial] = []
    for place, (forward, name) in enumerate(zip(forwards, names, strict=True)):
        outcomes = [answer[place] for answer in answers.values()]
        unanswered = [] if "ok" in outcomes else _unanswered(run, lookups, name)
        trials.append({**forward, "outcomes": outcomes, "unanswered": unanswered})
    return {"trials": trials, "server_nodes": [replica["node"] for replica in replicas_of(lookups)]}


def _forwards(config: Corefile | None) -> list[Forward]:
    if config is None:
        return [{"zone": ROOT, "upstreams": [], "logs_errors": True}]
    forwards: dict[str, Forward] = {}
    for block in config["blocks"]:
        logs_errors = any("consolidate" not in each["options"] for each in plugins_in(block, "errors"))
        for source, *upstreams in (each["arguments"] for each in plugins_in(block, "forward") if each["arguments"]):
            zones = [zone for zone in block["zones"] if covers([source], zone)] or [absolute(source)]
            if re.fullmatch(r"\.|([\w-]{1,63}\.)+", zones[0]):  # not a snippet, a variable or an address range
                forwards[zones[0]] = {"zone": zones[0], "upstreams": upstreams, "logs_errors": logs_errors}
    return sorted(forwards.values(), key=lambda each: each["zone"] != ROOT)[:MOST_ZONES]


def _unanswered(run: Run, lookups: Lookups, name: str) -> list[str]:
    replicas = [replica["pod"] for replica in replicas_of(lookups)][:MOST_LOGS]
    pods = [pod for pod in run.shared(reads.all_pods) or [] if name_of(pod) in replicas]
    lines = [line for pod in pods for line in reads.log_lines(run, pod, re.escape(name))]
    return sorted({address for line in lines for address in UNANSWERED.findall(line)})


def _is_dead(trial: Trial) -> bool:
    """A failure that the server did not log as its own error was the upstream's answer, as a sealed resolver gives."""
    if "ok" in trial["outcomes"]:
        return False
    return bool(trial["unanswered"]) or set(trial["outcomes"]) == {"timeout"} or not trial["logs_errors"]


def summarize(seen: Upstreams) -> str:
    if not seen["trials"]:
        return "the Corefile forwards nothing"
    dead = sum(map(_is_dead, seen["trials"]))
    return f"{len(seen['trials']) - dead} of {counted(len(seen['trials']), 'forwarded zone')} answered"


UPSTREAM = Check(
    id="dns.upstream",
    statement="the resolvers to which DNS forwards answer",
    observe=observe,
    summarize=summarize,
    rights=(*TO_LOOK_UP, TO_READ_COREFILE),
    order=4,
)


@UPSTREAM.rule("dns.upstream-silent")
def upstream_silent(seen: Upstreams, snapshot: Snapshot) -> Iterator[Claim]:
    """The cluster's DNS forwards to a resolver that does not answer. Ranks still find each other, so this is a warning,
    but a job that downloads anything by name fails."""
    for trial in filter(_is_dead, seen["trials"]):
        zone, written = trial["zone"], listed(trial["upstreams"])
        names = "outside the cluster" if zone == ROOT else f"under {zone}"
        evidence = [f"a made-up name {names} gets: {listed(sorted(set(trial['outcomes'])))}; Service names resolve"]
        if written:
            evidence.append(f"the Corefile forwards `{zone}` to {written}")
        if trial["unanswered"]:
            evidence.append(f"the server logs that it got no answer from {listed(trial['unanswered'])}")
        upstream = listed(trial["unanswered"]) or written or "its upstream resolver"
        setting = "`forward` in the Corefile"
        if not written or written.startswith("/"):
            setting = "the file that the kubelet's resolvConf names, on the DNS server's nodes"
        yield Claim(
            subject="dns/upstream" if zone == ROOT else f"dns/{zone.rstrip('.')}",
            summary=f"Names {names} do not resolve: DNS forwards them to {upstream}, which does not answer.",
            evidence=evidence,
            fix=f"Name a resolver that works in {setting}, and restart the DNS server. If that one is right, start it, "
            "and let the DNS server's pods reach it over UDP and TCP.",
            confidence="certain" if trial["unanswered"] else "likely",
            severity="warning",
            lacks=on_nodes(seen["server_nodes"], Loss.TRAFFIC),
        )
