"""Which streams are slow, and which say nothing about their link."""

from seatrial.kube import Object

SLOW_GBPS, SLOW_SHARE = 0.1, 0.1  # without a floor, a stream is slow if it is below both; the share is of the fastest


def limit(streams: list[Object], floor: float | None) -> float:
    return floor or min(SLOW_GBPS, max((stream["gbps"] for stream in streams), default=0.0) * SLOW_SHARE)


def sorted_out(readings: list[Object], floor: float | None) -> Object:
    """Keeps the streams that measured their link, and gives the reason for each of the others."""
    slow = limit([each for each in readings if "gbps" in each], floor)
    streams, failed, starved = [], {}, {}
    for each in readings:
        name = f"the stream from {each['from']} to {each['to']}"
        if "gbps" not in each:
            failed[name] = "it broke off"
        elif each["gbps"] < slow <= each["at_most"]:
            starved[name] = f"it reached {each['gbps']:.3g} Gbit/s, but its probes were short of CPU"
        else:
            streams.append(each)
    # A floor was asked for, so it must be seen to hold.
    incomplete, untested = (failed | starved, {}) if floor else (failed, starved)
    return {"streams": streams, "floor": floor, "incomplete": incomplete, "untested": untested}
