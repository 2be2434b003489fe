"""network.throughput: the speed of one TCP stream between nodes."""

import statistics
from collections.abc import Iterator
from typing import NotRequired

from typing_extensions import TypedDict

from seatrial.checks.engine.check import Check
from seatrial.checks.engine.links import Loss, on_nodes
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.subjects import ends, narrowed, where
from seatrial.checks.harness import probes
from seatrial.checks.harness.probes import Prober
from seatrial.checks.harness.run import Run
from seatrial.checks.network.paths import Ends
from seatrial.checks.network.sweep import TO_SWEEP, sweep
from seatrial.checks.probe import PORT
from seatrial.checks.report.wording import at_most

FAST_ENOUGH_GBPS = 0.2  # without a floor, a slower reading is taken again
SLOW_GBPS, SLOW_SHARE = 0.1, 0.1  # without a floor, a stream is slow if it is below both; the share is of the fastest


class Stream(Ends):
    gbps: float
    at_most: NotRequired[float]  # what it could have reached, had neither probe waited for a CPU


class Throughput(TypedDict):
    streams: list[Stream]  # those that measured their link
    floor: float | None
    incomplete: dict[str, str]
    untested: NotRequired[dict[str, str]]


def observe(run: Run) -> Throughput:
    """Sends one TCP stream of at most 16 MB from each node to another."""
    swept, fleet = run.shared(sweep, run.namespace), run.shared(probes.start, run.namespace)
    probe_on = {probe.node: probe for probe in fleet.probes}
    order = {node: index for index, node in enumerate(probe_on)}
    working = [path for path in swept.paths if path["full"] == "ok" and path["from"] != path["to"]]
    if not working:
        raise swept.why_no_path()
    # Of each node's paths, the one to the next node comes last and so is kept. The streams then form a ring.
    working.sort(key=lambda path: (order[path["from"]] - order[path["to"]]) % len(order))
    peers = {probe_on[path["from"]]: probe_on[path["to"]] for path in working}
    floor, prober = run.settings.floors.network_gbps, Prober(run)
    targets = {
        probe: [{"address": peer.address, "port": PORT, "name": peer.pod, "enough": floor or FAST_ENOUGH_GBPS}]
        for probe, peer in peers.items()
    }
    streams: list[Stream] = []
    broken: list[Ends] = []
    for probe, (reading,) in prober.each("stream", targets).items():
        path: Ends = {"from": probe.node, "to": peers[probe].node}
        if reading:
            streams.append({**path, "gbps": reading["gbps"], "at_most": reading["at_most"]})
        else:
            broken.append(path)
    seen = classify(streams, broken=broken, floor=floor)
    seen["incomplete"] |= prober.coverage(fleet)["incomplete"]
    return seen


def classify(streams: list[Stream], *, broken: list[Ends], floor: float | None) -> Throughput:
    """Keeps the streams that measured their link, and gives the reason for each of the others."""
    limit = _slow_below(streams, floor)
    incomplete = {_title(path): "it broke off" for path in broken}
    measured, starved = [], {}
    for stream in streams:
        if stream["gbps"] < limit <= stream["at_most"]:
            starved[_title(stream)] = f"it reached {stream['gbps']:.3g} Gbit/s, but its probes were short of CPU"
        else:
            measured.append(stream)
    if floor:  # it was asked for, so it must be seen to hold
        return {"streams": measured, "floor": floor, "incomplete": incomplete | starved, "untested": {}}
    return {"streams": measured, "floor": floor, "incomplete": incomplete, "untested": starved}


def _title(path: Ends) -> str:
    return f"the stream from {path['from']} to {path['to']}"


def _slow_below(streams: list[Stream], floor: float | None) -> float:
    return floor or min(SLOW_GBPS, max((stream["gbps"] for stream in streams), default=0.0) * SLOW_SHARE)


def summarize(seen: Throughput) -> str:
    rates = [stream["gbps"] for stream in seen["streams"]]
    if not rates:
        return "no stream was measured"
    return f"{statistics.median(rates):.3g} Gbit/s in one stream; the slowest has {min(rates):.3g}"


THROUGHPUT = Check(
    id="network.throughput",
    statement="no path between nodes is slow",
    observe=observe,
    summarize=summarize,
    rights=TO_SWEEP,
    order=5,
)


@THROUGHPUT.rule("network.slow")
def slow(seen: Throughput, snapshot: Snapshot) -> Iterator[Claim]:
    """A TCP stream between two nodes is slower than the setting `floors.networkGbps`. Without that setting, a stream
    that is far slower than the rest is a warning."""
    streams = seen["streams"]
    if not streams:
        return
    median = statistics.median(stream["gbps"] for stream in streams)
    limit = _slow_below(streams, seen["floor"])
    expected = f"the floor is {limit:g} Gbit/s" if seen["floor"] else f"the median is {median:.3g} Gbit/s"
    for subject, own in narrowed([stream for stream in streams if stream["gbps"] < limit], streams).items():
        yield Claim(
            subject=subject,
            summary=f"Pod traffic is slow on {where(subject)}.",
            evidence=[*at_most(f"{each['from']} to {each['to']}: {each['gbps']:.3g} Gbit/s" for each in own), expected],
            fix="Check the link's speed and error counters, traffic shaping, and what else uses the link.",
            confidence="likely",
            takes=[Loss.SPEED],
            lacks=[Loss.SPEED, *on_nodes(ends(own), Loss.LARGE_PACKETS), Loss.POD_ADDRESSES],
            severity="error" if seen["floor"] else "warning",
        )
