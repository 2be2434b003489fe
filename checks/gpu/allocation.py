"""Which GPUs a pod really gets when it asks for some."""

from collections.abc import Iterator
from typing import NotRequired

from seatrial.checks.cluster.scheduler import SCHEDULED, unscheduled
from seatrial.checks.engine.check import Check
from seatrial.checks.engine.links import CLUSTER, Loss, on_nodes
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.subjects import grouped, where
from seatrial.checks.gpu import gpu_pods, messages
from seatrial.checks.gpu.gpu_nodes import USE_NVIDIA_RUNTIME, GpuCoverage
from seatrial.checks.gpu.gpu_pods import GpuPod, UnaskedGpus
from seatrial.checks.harness.pod_records import NO_SCHEDULER, UNEXPLAINED
from seatrial.checks.harness.run import Run
from seatrial.checks.report.known_messages import look_up, with_cause
from seatrial.checks.report.wording import at_most, counted, listed
from seatrial.devices import VISIBLE_DEVICES_VARIABLE
from seatrial.products import device_plugin


class Seen(GpuCoverage):
    pods: list[GpuPod]
    unasked: UnaskedGpus | None
    untested: dict[str, str]
    simulated: list[str]
    runtime_class: NotRequired[str]  # if the settings name none, and pods got no driver without it


def observe(run: Run) -> Seen:
    """On each node, one pod asks for one GPU, and the next for all that are free. Each lists the UUIDs that it sees."""
    tried = run.shared(gpu_pods.try_each_node)
    seen = Seen(
        pods=[trial.pod for trial in tried.trials],
        unasked=tried.unasked,
        untested=tried.untested,
        gpu_nodes=tried.nodes,
        gpu_namespace=tried.namespace,
        simulated=["gpu"] if any(trial.is_simulated for trial in tried.trials) else [],
    )
    if tried.gpu.runtime_class and not run.settings.gpu.runtime_class:
        seen["runtime_class"] = tried.gpu.runtime_class
    return seen


def summarize(seen: Seen) -> str:
    distinct = {(pod["node"], gpu) for pod in seen["pods"] for gpu in pod["gpus"] or []}
    return f"{counted(len(distinct), 'distinct GPU')} on {counted(len({pod['node'] for pod in seen['pods']}), 'node')}"


CHECK = Check(
    id="gpu.allocation",
    statement="a pod gets exactly the GPUs that it asks for",
    observe=observe,
    summarize=summarize,
    rights=gpu_pods.RIGHTS,
    order=2,
    holds_gpus=True,
)
SCHEDULED.include(CHECK, part=lambda seen: unscheduled(seen["pods"]))


@CHECK.rule("gpu.not-allocated")
def not_allocated(seen: Seen, snapshot: Snapshot) -> Iterator[Claim]:
    """A node has a free GPU, and a pod that asks for it does not run, or gets none."""
    for pod in seen["pods"]:
        if pod["gpus"] or _was_refused_several_slices(pod):
            continue
        node = pod["node"]
        if pod["gpus"] is None:
            known = look_up(messages.STARTS, pod["message"], node=str(node))
            summary = with_cause(f"A pod that asks for a GPU on {node} does not run", known)
            evidence = [f"it shows {pod['reason'] or 'no result'}: {pod['message']}".rstrip(": "), *pod.get("log", [])]
            fix = known.fix if known else f"Make sure that the device plugin and NVIDIA's runtime work on {node}."
        else:
            summary = f"A pod that asks for a GPU on {node} gets none."
            evidence = [f"CUDA finds no GPU, and {VISIBLE_DEVICES_VARIABLE} names none"]
            fix = USE_NVIDIA_RUNTIME
        lacks = on_nodes([node], Loss.NEW_PODS, Loss.IMAGES)
        if pod["reason"] == NO_SCHEDULER:
            lacks += Loss.SCHEDULING.on(f"scheduler/{pod['scheduler']}")
        yield Claim(
            subject=f"node/{node}",
            summary=summary,
            evidence=evidence,
            fix=fix,
            confidence="likely" if pod["reason"] in UNEXPLAINED else "certain",
            lacks=lacks,
        )


def _was_refused_several_slices(pod: GpuPod) -> bool:
    """A device plugin can be set to give each pod one time slice at most, which is no fault."""
    return pod["asked"] > 1 and any(words in pod["message"] for words in device_plugin.SLICE_LIMIT_MESSAGES)


@CHECK.rule("gpu.sliced")
def sliced(seen: Seen, snapshot: Snapshot) -> Iterator[Claim]:
    """A pod gets fewer distinct GPUs than it asks for, since they are slices of one. This is a warning if the node's
    labels say that its GPUs are shared."""
    short = [pod for pod in seen["pods"] if 0 < len(set(pod["gpus"] or []) - {"all"}) < pod["asked"]]
    for subject, pods in grouped(short, (pod["node"] for pod in seen["pods"])).items():
        evidence = at_most(
            f"{pod['node']}: a pod that asks for {pod['asked']} sees {listed(sorted(set(pod['gpus'] or [])))}"
            for pod in pods
        )
        is_intended = all(pod["slices"] != "1" for pod in pods)
        if is_intended:
            evidence.append("a label says that they are time-sliced")
        yield Claim(
            subject=subject,
            summary=f"The GPUs offered on {where(subject)} are slices of fewer real ones.",
            evidence=evidence,
            fix="NCCL refuses two ranks on one GPU. Turn time-slicing off there, or give the slices another name.",
            confidence="certain" if is_intended else "likely",
            takes=[Loss.WHOLE_DEVICES],
            severity="warning" if is_intended else "error",
            node_count=len(pods),
        )


@CHECK.rule("gpu.needs-runtime-class")
def needs_runtime_class(seen: Seen, snapshot: Snapshot) -> Iterator[Claim]:
    """NVIDIA's runtime is not the nodes' default, as on k3s, so a pod must name its RuntimeClass. This is only a
    note."""
    if name := seen.get("runtime_class"):
        yield Claim(
            subject=CLUSTER,
            summary=f"A pod can use a GPU only if it sets runtimeClassName: {name}.",
            evidence=["without it, our pods got no driver library on any node, so they were run again with it"],
            fix=f"Set it in every job that uses GPUs, or make {name} the nodes' default runtime.",
            confidence="certain",
            severity="note",
        )


@CHECK.rule("gpu.seen-unasked")
def seen_unasked(seen: Seen, snapshot: Snapshot) -> Iterator[Claim]:
    """A pod that asks for no GPU sees them if it sets NVIDIA_VISIBLE_DEVICES=all, as CUDA images do. This is only a
    note."""
    unasked = seen["unasked"]
    if unasked and unasked["count"]:
        yield Claim(
            subject=f"node/{unasked['node']}",
            summary=f"A pod that asks for no GPU on {unasked['node']} can use {unasked['count']}.",
            evidence=[f"it set {VISIBLE_DEVICES_VARIABLE}=all, as CUDA images do"],
            fix="Set accept-nvidia-visible-devices-envvar-when-unprivileged=false in NVIDIA's runtime, and give the "
            "device plugin the list strategy volume-mounts or cdi-cri.",
            confidence="certain",
            severity="note",
        )


@CHECK.rule("gpu.not-isolated")
def not_isolated(seen: Seen, snapshot: Snapshot) -> Iterator[Claim]:
    """A pod sees more GPUs than it asks for, so jobs can use each other's."""
    for pod in seen["pods"]:
        gpus = pod["gpus"] or []
        if len(gpus) > pod["asked"] or gpus == ["all"]:
            yield Claim(
                subject=f"node/{pod['node']}",
                summary=f"A pod that asks for {counted(pod['asked'], 'GPU')} on {pod['node']} sees more.",
                evidence=[f"it sees {listed(gpus)}"],
                fix=f"Stop the webhook or runtime setting that gives pods {VISIBLE_DEVICES_VARIABLE} or /dev.",
                confidence="certain",
                merge_key=f"node/{pod['node']}",
            )
