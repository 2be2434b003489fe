"""dns.servers: whether the DNS Service and each of its replicas answer, over UDP and TCP."""

from collections.abc import Iterator

from seatrial.checks.cluster.pod_starts import PROBED
from seatrial.checks.dns.lookups import LOOKUPS, TO_LOOK_UP, Lookups, look_up, lookup_line, replicas_of, summarize
from seatrial.checks.dns.server import NAMESPACE
from seatrial.checks.engine.check import Check
from seatrial.checks.engine.links import CLUSTER, Loss, on_nodes
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.subjects import failed, grouped, where
from seatrial.checks.harness.run import Run
from seatrial.checks.report.commands import kubectl
from seatrial.checks.report.wording import at_most


def observe(run: Run) -> Lookups:
    """From every node, asks the pods' name server and each of its replicas, over UDP and TCP."""
    return look_up(run, "server", "replica")


SERVERS = Check(
    id="dns.servers",
    statement="every DNS replica answers, over UDP and TCP",
    observe=observe,
    summarize=summarize,
    rights=TO_LOOK_UP,
    order=1,
)
PROBED.include(SERVERS, part=lambda seen: seen)
LOOKUPS.include(SERVERS, part=lambda seen: seen)


@SERVERS.rule("dns.replica-fails")
def replica_fails(seen: Lookups, snapshot: Snapshot) -> Iterator[Claim]:
    """One replica of the DNS server fails from every node, while another answers. Lookups then fail now and then."""
    asked = [each for each in seen["lookups"] if each["kind"] == "replica" and each["protocol"] == "UDP"]
    if failed(asked) == asked:
        return
    for replica in replicas_of(seen):
        from_others = [each for each in asked if each["pod"] == replica["pod"] and each["from"] != replica["node"]]
        if from_others and failed(from_others) == from_others:
            if all(each["outcome"] == "not found" for each in from_others):
                reason = "it denies a new Service: it has lost the API server, or runs another Corefile than the others"
            else:
                reason = "it counts as Ready, so the Service still sends it queries"
            delete = kubectl("delete", "pod", replica["pod"], namespace=NAMESPACE)
            yield Claim(
                subject=f"pod/{replica['pod']}",
                summary=f"The DNS replica {replica['pod']} on {replica['node']} fails its share of the lookups.",
                evidence=[*at_most(map(lookup_line, from_others)), "another replica answers", reason],
                fix=f"Delete the pod, so that a new one takes its place: {delete}",
                confidence="likely",
                takes=Loss.NAMES.on(CLUSTER),
                lacks=on_nodes([replica["node"]], Loss.TRAFFIC, Loss.KUBELET),
            )


@SERVERS.rule("dns.tcp-fails")
def tcp_fails(seen: Lookups, snapshot: Snapshot) -> Iterator[Claim]:
    """DNS works over UDP and not over TCP, which is needed for long answers, such as a large job's addresses. This is a
    warning."""
    asked = [each for each in seen["lookups"] if each["kind"] == "server"]
    with_udp = {each["from"] for each in asked if each["protocol"] == "UDP" and each["outcome"] == "ok"}
    broken = [each for each in failed(asked) if each["from"] in with_udp]
    replica_nodes = [replica["node"] for replica in replicas_of(seen)]
    for subject, own in grouped(broken, seen["resolvers"], "from").items():
        yield Claim(
            subject=subject,
            summary=f"DNS works over UDP and not over TCP on {where(subject)}.",
            evidence=at_most(map(lookup_line, own)),
            fix="Allow TCP 53 to the DNS servers, in network policies and firewalls.",
            confidence="likely",
            lacks=on_nodes([*(each["from"] for each in own), *replica_nodes], Loss.TRAFFIC, Loss.SERVICES),
            severity="warning",
        )
