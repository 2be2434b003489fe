"""Ranks that never met: what they were told, against what is there. This rule needs `why --probe`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from seatrial.checks.engine.links import Loss
from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.jobs.links import between_ranks
from seatrial.checks.jobs.stages.stage import MEET
from seatrial.checks.jobs.view import JobView
from seatrial.checks.ranks import evidence
from seatrial.checks.ranks.group import RankGroup
from seatrial.checks.ranks.rank import WORKING_CORES, Rank
from seatrial.checks.report.wording import counted, listed

OPERATORS_VALUES = "Leave these variables and the launcher's flags to the operator, or give every pod the same."
SET_IN_PROGRAM = (
    "Remove any line of the program that sets MASTER_ADDR, MASTER_PORT or an init_method, as code for one machine does "
    "with localhost. The pods are given the right ones."
)


@dataclass(frozen=True, kw_only=True)
class Mismatch:
    summary: str
    fix: str
    may_be_network: bool = False  # then a fault of the network or of DNS explains it
    may_pass: bool = False  # if the master has only just begun to listen, a rank may sleep for a minute between tries


@rule("job.rendezvous-fails", MEET, owner="job")
def rendezvous_fails(job: JobView) -> Iterator[Claim]:
    """Ranks wait to meet, and disagree on the master's address or port, on their number, or on who is which rank."""
    group = job.ranks
    if not group or job.last_progress or not job.is_quiet_for(job.patience.rendezvous):
        return
    if len(job.running) < len(job.live) or job.missing or group.stopped:
        return
    if not group.ranks or not all(map(_waits_to_meet, group.ranks)):
        return
    mismatch = min(_mismatches(job, group), key=lambda each: (each.may_pass, each.may_be_network), default=None)
    if not mismatch:
        return
    # Without a stack it may only be idle, and a program may override its variables.
    is_certain = group.has_all_stacks and not mismatch.may_be_network
    verb = "have not met" if mismatch.may_pass else "cannot meet"
    yield Claim(
        subject=job.subject,
        summary=f"The ranks of {job.title} {verb}: {mismatch.summary}.",
        evidence=[*dict.fromkeys(map(_settings, group.ranks[:4])), *evidence.stacks(group)],
        fix=mismatch.fix,
        confidence="certain" if is_certain else "likely",
        severity="warning" if mismatch.may_pass else "error",
        lacks=[*between_ranks(job), Loss.PROGRESS] if mismatch.may_be_network else [],
    )


def _waits_to_meet(rank: Rank) -> bool:
    if rank.place:
        return rank.waits and rank.place.activity == "rendezvous"
    return "MASTER_PORT" in rank.variables and not rank.process["backends"] and rank.process["cpu"] < WORKING_CORES


def _settings(rank: Rank) -> str:
    variables = " ".join(f"{name}={text}" for name, text in rank.variables.items() if "LOCAL" not in name)
    return f"{rank.name} has {variables or 'none of the usual variables'}"


def _mismatches(job: JobView, group: RankGroup) -> Iterator[Mismatch]:
    """The most telling first."""
    if master := _master(group):
        for rank in group.ranks:
            if rank.pod is not master.pod and not _is_connected(rank, master):
                yield from _of_address(job, rank, master)
    roles = {rank.process["role"] for rank in group.ranks}
    # Ranks that a program starts by itself, as under mp.spawn or Lightning, inherit numbers that they do not use.
    are_numbered = len(group.ranks) == len(group.pods) or all("LOCAL_WORLD_SIZE" in r.variables for r in group.ranks)
    if roles in ({"rank"}, {"launcher"}) and are_numbered:
        yield from _of_numbers(group, are_launchers=roles == {"launcher"})


def _holders(group: RankGroup, variable: str) -> dict[str, list[Rank]]:
    """By each value that the variable has, with the fewest ranks first."""
    holders = defaultdict(list)
    for rank in group.ranks:
        if variable in rank.variables:
            holders[rank.variables[variable]].append(rank)
    return dict(sorted(holders.items(), key=lambda each: len(each[1])))


def _of_numbers(group: RankGroup, *, are_launchers: bool) -> Iterator[Mismatch]:
    size, index, noun = ("NNODES", "NODE_RANK", "pod") if are_launchers else ("WORLD_SIZE", "RANK", "rank")
    sizes, count = _holders(group, size), len(group.ranks)
    if len(sizes) > 1:
        said = " and ".join(f"{value} in {evidence.names(ranks)}" for value, ranks in list(sizes.items())[:2])
        yield Mismatch(summary=f"{size} is {said}", fix=OPERATORS_VALUES)
    elif sizes and group.is_complete and (least := int(next(iter(sizes)).partition(":")[0])) > count:
        setting = "--nnodes" if are_launchers else size
        yield Mismatch(
            summary=f"they wait for {counted(least, noun)}, and the job has {count}",
            fix=f"Set {setting} to {count}, or add replicas until the job has {counted(least, noun)}.",
        )
    for value, ranks in _holders(group, index).items():
        # torchrun's own rendezvous numbers the pods itself, and then only one of them listens.
        if len(ranks) > 1 and (not are_launchers or sum(bool(rank.process["listens"]) for rank in ranks) != 1):
            yield Mismatch(summary=f"{evidence.names(ranks)} all have {index}={value}", fix=OPERATORS_VALUES)


def _master(group: RankGroup) -> Rank | None:
    """The rank that holds the store, if one listens."""
    listening = [rank for rank in group.ranks if _ports(rank)]
    firsts = [rank for rank in listening if rank.variables.get("RANK", rank.variables.get("NODE_RANK")) == "0"]
    return next(iter(firsts or listening), None)


def _ports(rank: Rank) -> list[int]:
    """Of its whole container, since torchrun holds the store for its ranks."""
    return sorted({port for process in rank.look["processes"] for port in process["listens"]})


def _is_connected(rank: Rank, master: Rank) -> bool:
    """Either end may show it: the rank may reach the master through a Service."""
    ports = _ports(master)
    inbound = (each for process in master.look["processes"] for each in process["connections"])
    is_seen_by_master = any(each["address"] == rank.pod["address"] != master.pod["address"] for each in inbound)
    return is_seen_by_master or any(c["state"] == "open" and c["port"] in ports for c in rank.process["connections"])


def _given_port(rank: Rank) -> int:
    return int(rank.variables.get("MASTER_PORT", "0").partition(":")[0])


def _of_address(job: JobView, rank: Rank, master: Rank) -> Iterator[Mismatch]:
    name, ports, there = rank.variables.get("MASTER_ADDR", ""), _ports(master), master.pod["address"]
    dialled = next((each for each in rank.process["connections"] if each["state"] == "dialling"), None)
    port = dialled["port"] if dialled else _given_port(rank)
    addresses = [dialled["address"]] if dialled else rank.look["addresses"].get(name)
    peers = {pod["address"] for pod in job.pods}
    set_address = f"Set the master's address in every pod to a name of {master.pod['pod']}."
    # Unless it is seen to dial, a rank's variables count only if the master goes by its own.
    is_overridden = not dialled and _given_port(master) not in (0, *ports) and port not in ports
    if is_overridden and addresses != []:
        if not master.place:  # then its port may be that of anything, such as TensorBoard
            return
        yield Mismatch(
            summary=f"{master.name} was given the port {_given_port(master)} and listens on {listed(map(str, ports))}, "
            f"so the program chooses for itself where they meet, and {rank.name} has not got there",
            fix=SET_IN_PROGRAM,
            may_be_network=True,
            may_pass=not job.is_quiet_for(job.patience.first_step),
        )
    elif port and port not in ports and not is_overridden:
        yield Mismatch(
            summary=f"{rank.name} dials port {port}, and {master.name} listens on {listed(map(str, ports))}",
            fix=f"Use one port in every pod: remove the setting that makes it {port} in one and {ports[0]} in another.",
        )
    elif addresses and there not in addresses:
        # Any other address may be that of a Service in front of the master.
        is_astray = all(each.startswith(("127.", "::1")) or each in peers for each in addresses)
        yield Mismatch(
            summary=f"{rank.name} looks for the master at {listed(addresses)}, and {master.name} is at {there}",
            fix=set_address if is_astray else f"{set_address} A Service must select that pod, and should be headless.",
            may_be_network=not is_astray,
        )
    elif addresses == [] and job.is_quiet_for(job.patience.master_name):
        yield Mismatch(
            summary=f"the master's name {name} does not resolve in {rank.name}",
            fix=f"{set_address} That name needs a headless Service.",
            may_be_network=True,
        )
    elif dialled:
        yield Mismatch(
            summary=f"{master.name} listens on {there}:{port}, and {rank.name} gets no answer from there",
            fix="Remove the firewall rule or network policy that drops the packets between these pods.",
            may_be_network=True,
        )
    elif addresses and port and rank.place:
        yield Mismatch(
            summary=f"{master.name} listens on {there}:{port}, and {rank.name} was given that and has not connected",
            fix=f"{SET_IN_PROGRAM} If there is none, look for a firewall that rejects connections between these pods.",
            may_be_network=True,
            may_pass=True,
        )
