"""Whether the stack's storage class gives a volume that all nodes share."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NotRequired

from typing_extensions import TypedDict

from seatrial.checks.cluster.hosts import host_facts
from seatrial.checks.cluster.pod_starts import PROBED
from seatrial.checks.engine import rights
from seatrial.checks.engine.check import Check
from seatrial.checks.engine.links import CLUSTER, Loss
from seatrial.checks.engine.rights import TEAMS, TO_ASK_PROBES, Right
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.subjects import failed, grouped, narrowed, where
from seatrial.checks.harness import pods, probes
from seatrial.checks.harness.pairing import pairs
from seatrial.checks.harness.pod_records import VOLUME_FAILURES, PodRecord, ProbeStarts, WarningEvent
from seatrial.checks.harness.probes import Probe, Prober
from seatrial.checks.harness.run import NotObserved, Run
from seatrial.checks.report.known_messages import look_up, with_cause
from seatrial.checks.report.wording import at_most, listed, tally
from seatrial.checks.storage import messages, provisioning
from seatrial.kube import PODS, STORAGE_CLASSES, Object
from seatrial.kube.objects import name_of
from seatrial.kube.storage import default_class

ROLE = "share"
FOLDER = "/share"


class Write(TypedDict):
    node: str
    outcome: str


# A file is written on the node "from", and read on the node "to".
Read = TypedDict("Read", {"from": str, "to": str, "outcome": str})
StorageClass = TypedDict("StorageClass", {"class": str | None, "exists": bool})


class Seen(StorageClass):
    writes: list[Write]
    paths: list[Read]
    classes: NotRequired[list[str]]  # the others, if it does not exist
    # Only if the claim got no volume.
    unbound: NotRequired[list[WarningEvent]]
    provisioner: NotRequired[str]
    # The keys of ProbeCoverage, if it got one.
    node_count: NotRequired[int]
    probed: NotRequired[list[str]]
    unstarted: NotRequired[list[PodRecord]]
    untested: NotRequired[dict[str, str]]
    incomplete: NotRequired[dict[str, str]]


def observe(run: Run) -> Seen:
    """Claims a ReadWriteMany volume. On each node that takes jobs, a pod that is not root writes a file to it, and
    reads those of other nodes. A class whose volumes may be billed is tested only if --storage-class names it."""
    chosen = run.settings.check.storage_class
    if not chosen and not run.settings.storage.present:
        raise NotObserved("skipped", "no stack names shared storage; --storage-class names a class to test")
    if not (nodes := [name_of(node) for node in run.usable_nodes() if run.takes_jobs(node)]):
        raise NotObserved("skipped", "every node is cordoned or tainted")
    name = chosen or run.settings.storage.class_name or default_class(run.kube)
    found = run.kube.find(STORAGE_CLASSES, name) if name else None
    seen: Seen = {"class": name, "exists": bool(found), "writes": [], "paths": []}
    if not found:
        return {**seen, "classes": list(map(name_of, run.kube.items(STORAGE_CLASSES)))}
    if found.get("reclaimPolicy") == "Retain":
        raise NotObserved("skipped", f"the class {name} retains volumes, so each run would leave one behind")
    if not chosen and not provisioning.is_free(run, found):
        billed = f"a volume from {found['provisioner']} may be billed"
        raise NotObserved("skipped", f"{billed}; to order one for this check, give --storage-class {name}")
    claim, events = provisioning.claim_volume(run, found, role=ROLE, node=nodes[0])
    if claim["status"]["phase"] != "Bound":
        return {**seen, "unbound": events, "provisioner": found["provisioner"]}

    def mount(pod: Object) -> None:
        pod["securityContext"]["fsGroup"] = pod["securityContext"]["runAsUser"]
        pod["volumes"].append({"name": ROLE, "persistentVolumeClaim": {"claimName": name_of(claim)}})
        pod["containers"][0]["volumeMounts"].append({"name": ROLE, "mountPath": FOLDER})

    fleet, prober = probes.serving(run, run.namespace, ROLE, nodes, mount, seconds=run.patience.mounting), Prober(run)
    own_files = {probe: [{"verb": "write", "name": probe.pod}] for probe in fleet.probes}
    written = {probe: outcome for probe, (outcome,) in prober.each("share", own_files, folder=FOLDER).items()}
    writes = [Write(node=probe.node, outcome=outcome) for probe, outcome in written.items()]
    reads = _read_each_others_files(prober, [probe for probe, outcome in written.items() if outcome == "ok"])
    for probe in fleet.probes:  # now, so that the volume is free by the end of the run
        run.kube.delete(PODS, probe.pod, probe.namespace)
    coverage = prober.coverage(fleet)
    slow = [pod for pod in coverage["unstarted"] if pods.TRANSIENT.search(pod["message"])]
    coverage["unstarted"] = [pod for pod in coverage["unstarted"] if pod not in slow]
    coverage["incomplete"] |= {str(pod["node"]): "its kubelet is slow; raise --patience" for pod in slow}
    return {**seen, **coverage, "writes": writes, "paths": reads}


def _read_each_others_files(prober: Prober, writers: list[Probe]) -> list[Read]:
    on_node = {probe.node: probe for probe in writers}
    peers = defaultdict(list)
    for reader, writer in pairs(list(on_node)):
        peers[on_node[reader]].append(on_node[writer])
    files = {reader: [{"verb": "read", "name": writer.pod} for writer in own] for reader, own in peers.items()}
    return [
        {"from": writer.node, "to": reader.node, "outcome": outcome}
        for reader, outcomes in prober.each("share", files, folder=FOLDER).items()
        for writer, outcome in zip(peers[reader], outcomes, strict=True)
    ]


def summarize(seen: Seen) -> str:
    writes = tally("write", failed=len(failed(seen["writes"])), total=len(seen["writes"]))
    reads = tally("read", failed=len(failed(seen["paths"])), total=len(seen["paths"]))
    return f"{seen['class'] or 'no class'}: {writes}, {reads}"


def _probe_starts(seen: Seen) -> ProbeStarts:
    """Without the pods that could not mount the volume, which storage.mount-fails reports."""
    unstarted = [pod for pod in seen.get("unstarted", []) if pod["reason"] not in VOLUME_FAILURES]
    return ProbeStarts(probed=seen.get("probed", []), unstarted=unstarted)


CHECK = Check(
    id="storage.shared",
    statement="a file written on one node is read on another",
    observe=observe,
    summarize=summarize,
    rights=(
        *TO_ASK_PROBES,
        Right(where=rights.CLUSTER, group="storage.k8s.io", resources="storageclasses", verbs="get list"),
        Right(where=TEAMS, resources="persistentvolumeclaims", verbs="create delete list watch"),
    ),
    order=1,
)
PROBED.include(CHECK, part=_probe_starts)


@CHECK.rule("storage.no-volume")
def no_volume(seen: Seen, snapshot: Snapshot) -> Iterator[Claim]:
    """The stack's storage class does not exist, or gives no ReadWriteMany volume."""
    name = seen["class"]
    subject = f"storageclass/{name or 'default'}"
    if not seen["exists"]:
        evidence = [f"the cluster lacks {name}" if name else "no class is marked as the default"]
        if "classes" in seen:
            evidence.append(f"its classes are: {listed(seen['classes']) or 'none'}")
        yield Claim(
            subject=subject,
            summary=f"The storage class {name} does not exist." if name else "There is no default storage class.",
            evidence=evidence,
            fix="Install it, or name one that exists in seatrial:storage.className or with --storage-class.",
            confidence="certain",
        )
    elif "unbound" in seen:
        known = messages.why_no_volume(seen.get("provisioner", "its provisioner"), seen["unbound"])
        lacks = [*Loss.SERVER.on(subject), *Loss.CONTROLLERS.on(CLUSTER)] if known.confidence == "likely" else []
        if known.pattern == messages.NO_NAME.pattern:
            lacks += Loss.NAMES.on(CLUSTER)
        yield Claim(
            subject=subject,
            summary=with_cause(f"The storage class {name} gives no ReadWriteMany volume", known),
            evidence=messages.event_lines(seen["unbound"]) or ["a claim stays Pending, with no warning"],
            fix=known.fix,
            confidence=known.confidence,
            lacks=lacks,
        )


@CHECK.rule("storage.mount-fails")
def mount_fails(seen: Seen, snapshot: Snapshot) -> Iterator[Claim]:
    """A node cannot mount a shared volume, as when it has no NFS client."""
    unmounted = [pod for pod in seen.get("unstarted", []) if pod["reason"] in VOLUME_FAILURES]
    mounted = seen.get("probed", [])
    for subject, own in grouped(unmounted, [*mounted, *(pod["node"] for pod in unmounted)]).items():
        evidence = at_most((f"{pod['node']}: {pod['message']}" for pod in own), 2)
        if mounted:
            evidence.append(f"it mounts on {listed(mounted)}")
        facts, said = host_facts(snapshot, own[0]["node"]), own[0]["message"]
        known = look_up(messages.MOUNTS, said, where=where(subject))
        if not known and facts and "mount.nfs" not in facts["programs"] and "nfs" in said.lower():
            evidence.append("the host has no mount.nfs")
            known = messages.NO_CLIENT
        fix = f"Run the storage's client or CSI pod on {where(subject)}, and let it reach the server."
        yield Claim(
            subject=subject,
            summary=with_cause(f"The shared volume cannot be mounted on {where(subject)}", known),
            evidence=evidence,
            fix=known.fix if known else fix,
            confidence=known.confidence if known else "likely",
            takes=[Loss.VOLUMES],
            lacks=[Loss.NEW_PODS, *messages.lacked_by_mount(known, [pod["node"] for pod in own])],
            node_count=len(own),
        )


@CHECK.rule("storage.not-writable")
def not_writable(seen: Seen, snapshot: Snapshot) -> Iterator[Claim]:
    """A pod that is not root, and that has an fsGroup, cannot write to a new shared volume."""
    writes = seen["writes"]
    for subject, own in grouped(failed(writes), (each["node"] for each in writes)).items():
        known = look_up(messages.WRITES, own[0]["outcome"], where=where(subject))
        yield Claim(
            subject=subject,
            summary=with_cause(f"A pod that is not root cannot write to the shared volume on {where(subject)}", known),
            evidence=at_most(f"{each['node']}: {each['outcome']}" for each in own),
            fix=known.fix if known else f"Repair the share on its server, and mount it again on {where(subject)}.",
            confidence=known.confidence if known else "likely",
            node_count=len(own),
        )


@CHECK.rule("storage.not-shared")
def not_shared(seen: Seen, snapshot: Snapshot) -> Iterator[Claim]:
    """A file that is written on one node is not seen on another: the volume is a local disk there."""
    paths = seen["paths"]
    for subject, own in narrowed(failed(paths), paths).items():
        between = "the nodes" if subject == CLUSTER else f"{where(subject)} and the others"
        yield Claim(
            subject=subject,
            summary=f"The volume is not shared between {between}.",
            evidence=at_most(f"written on {path['from']}, read on {path['to']}: {path['outcome']}" for path in own),
            fix="Mount the same share under the volume's path on each of these nodes, in place of its own disk.",
            confidence="likely",
        )
