"""One line for each check, on what it saw."""

import statistics
from typing import Any

from seatrial.checks.rules.mesh import sidecar_in
from seatrial.checks.rules.operators import TITLES
from seatrial.checks.rules.training import results
from seatrial.checks.wording import counted, listed

Seen = dict[str, Any]


def api(seen: Seen) -> str:
    return f"Kubernetes {seen['version']}"


def nodes(seen: Seen) -> str:
    down = [node["name"] for node in seen["nodes"] if not node["alive"]]
    total = counted(len(seen["nodes"]), "node")
    return f"{listed(down)} down, of {total}" if down else total


def pod_network(seen: Seen) -> str:
    alive = seen["nodes"]
    lacking = sum(node["lacks_pod_network"] for node in alive)
    total = counted(len(alive), "node")
    return f"no pod network on {lacking} of {total}" if lacking else total


def hosts(seen: Seen) -> str:
    return counted(len(seen["hosts"]), "machine")


def paths(seen: Seen) -> str:
    return _tally(seen["paths"], "path")


def services(seen: Seen) -> str:
    return _tally([*seen["paths"], *seen.get("within", [])], "path")


def drift(seen: Seen) -> str:
    total = counted(seen["count"], "object")
    return f"{len(seen['drifted'])} of {total} changed or deleted" if seen["drifted"] else total


def policy(seen: Seen) -> str:
    # A path that is dead on every port is for network.pairs to tell.
    telling = [path for path in seen["paths"] if path["outcome"] == "ok" or path["barred"]]
    return f"{_tally(telling, 'path', 'high')} in {listed(seen['policies'])}{_enforcement(seen)}"


def _enforcement(seen: Seen) -> str:
    """It is claimed only for the namespaces that have a policy, and have it as the stack declared it."""
    drifted = seen.get("drifted", [])
    guarded = [name for name, own in seen["policies"].items() if own and name not in drifted]
    text = ""
    if seen["enforced"] is False:
        text = "; policies are not enforced"
    elif seen["enforced"] and len(guarded) == len(seen["policies"]):
        text = "; policies are enforced"
    elif seen["enforced"]:
        if guarded:
            text = f"; policies are enforced only in {listed(guarded)}"
        if bare := [name for name in seen["policies"] if name not in (*guarded, *drifted)]:
            text += f"; there is no policy in {listed(bare)}"
    if drifted:
        text += f"; the stack's policy was changed or deleted in {listed(drifted)}"
    return text


def throughput(seen: Seen) -> str:
    if not (rates := [stream["gbps"] for stream in seen["streams"]]):
        return "no stream was measured"
    return f"{statistics.median(rates):.3g} Gbit/s in one stream; the slowest has {min(rates):.3g}"


def lookups(seen: Seen) -> str:
    domains = sorted({each["domain"] for each in seen["resolvers"].values()} - {""})
    return _tally(seen["lookups"], "lookup") + (f" under {listed(domains)}" if domains else "")


def webhooks(seen: Seen) -> str:
    return counted(len(seen["webhooks"]), "webhook")


def webhook_calls(seen: Seen) -> str:
    failed, total = sum("failed" in each for each in seen["dry_runs"]), counted(len(seen["dry_runs"]), "dry run")
    return f"{failed} of {total} fail" if failed else total


def controllers(seen: Seen) -> str:
    return ", ".join(TITLES[name] for name in seen["operators"])


def trials(seen: Seen) -> str:
    good = [job for job in seen["jobs"] if results(job)]
    kinds = f": {listed(sorted({job['kind'] for job in good}))}" if good else ""
    return f"{len(good)} of {counted(len(seen['jobs']), 'job')} trained{kinds}{_flawed_runtimes(seen)}"


def _flawed_runtimes(seen: Seen) -> str:
    namespaces = sorted(each["namespace"] for each in seen.get("flawed_runtimes", []))
    return f"; no usable runtime for a TrainJob in {listed(namespaces)}" if namespaces else ""


def mesh(seen: Seen) -> str:
    admitted = [each for each in seen["pods"] if "pod" in each]
    meshed = sum(bool(sidecar_in(each["pod"])) for each in admitted)
    return f"a sidecar in {meshed or 'none'} of {counted(len(admitted), 'admitted pod')}"


def live_jobs(seen: Seen) -> str:
    return counted(seen["count"], "unfinished job")


def registry(seen: Seen) -> str:
    return _tally(seen["pulls"], "pull", "reason") if seen["pulls"] else "nothing was pushed"


def storage(seen: Seen) -> str:
    return f"{seen['class'] or 'no class'}: {_tally(seen['writes'], 'write')}, {_tally(seen['paths'], 'read')}"


def claims(seen: Seen) -> str:
    return f"{counted(len(seen['claims']), 'claim')} in use by jobs"


def gpu_count(seen: Seen) -> str:
    offered = {node["name"]: node["allocatable"] for node in seen["nodes"]}
    each = listed(f"{count} on {name}" for name, count in offered.items())
    return f"{counted(sum(offered.values()), 'GPU')}" + (f": {each}" if each else "")


def gpu_allocation(seen: Seen) -> str:
    distinct = {(pod["node"], gpu) for pod in seen["pods"] for gpu in pod["gpus"] or []}
    return f"{counted(len(distinct), 'distinct GPU')} on {counted(len({pod['node'] for pod in seen['pods']}), 'node')}"


def gpu_compute(seen: Seen) -> str:
    gpus = [gpu for entry in seen["proofs"] for gpu in entry["proof"]["gpus"] or [{"error": {}}]]
    return f"bit for bit on {sum('error' not in gpu for gpu in gpus)} of {counted(len(gpus), 'GPU')}"


def training(seen: Seen) -> str:
    lines = []
    for job in seen["jobs"]:
        line = _one_training(seen, job)
        lines.append(f"as a TrainJob, {line}" if job["kind"] == "TrainJob" else line)
    return ("; ".join(lines) or "no job was submitted") + _flawed_runtimes(seen)


def _one_training(seen: Seen, job: Seen) -> str:
    if not results(job):
        return "it did not finish"
    first = results(job)[0]
    where = " and ".join(sorted({rank["node"] for rank in job["pods"]}))
    hardware = "one GPU each" if seen["gpu"] else f"no GPU{seen['gpu_remark']}"
    if first["simulated_gpu"]:
        hardware = "one simulated GPU each"
    loss = f"loss {first['losses'][0]:.3f} to {first['losses'][-1]:.3f}"
    nccl = f" over {first['nccl']['transport']} at {first['nccl']['gbps']:.3g} Gbit/s" if first["nccl"] else ""
    return f"on {where}: {loss}, {first['backend']}{nccl}, {hardware}"


def _tally(entries: list[Seen], noun: str, key: str = "outcome") -> str:
    failed, total = sum(entry[key] != "ok" for entry in entries), counted(len(entries), noun)
    return f"{failed} of {total} fail" if failed else total
