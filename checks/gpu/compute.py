"""Whether each free GPU computes, and gets the right result."""

from collections.abc import Iterator

from typing_extensions import TypedDict

from seatrial.checks.engine.check import Check
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.gpu import gpu_pods
from seatrial.checks.gpu.gpu_nodes import USE_NVIDIA_RUNTIME
from seatrial.checks.gpu.proof import DriverError, Proof
from seatrial.checks.harness.run import NotObserved, Run
from seatrial.checks.report.wording import counted

# Why a node's GPUs computed nothing, though a pod was sent there.
SIMULATED = "simulated"
NO_PROBE = "no probe"
OUT_OF_MEMORY = "another process fills a GPU"

NO_DEVICE = DriverError(call="cuDeviceGetCount", name="CUDA_ERROR_NO_DEVICE", detail="none")
# By the name of the driver's error: what it means, and what to do.
DRIVER_ERRORS = {
    "LIBRARY_NOT_LOADED": ("the container runtime gives pods no driver library", USE_NVIDIA_RUNTIME),
    "CUDA_ERROR_NO_DEVICE": ("the pod has the driver's library but no device", USE_NVIDIA_RUNTIME),
    "CUDA_ERROR_JIT_COMPILER_NOT_FOUND": (
        "pods get only a part of the driver's libraries",
        "Install all of the driver's compute libraries, and give pods the capability `compute`.",
    ),
    "CUDA_ERROR_STUB_LIBRARY": (
        "the CUDA toolkit's stub hides the driver's library",
        "Take the toolkit's stubs folder off the library path.",
    ),
    "CUDA_ERROR_UNKNOWN": (
        "CUDA does not start, as when /dev/nvidia-uvm is missing",
        "Load the nvidia-uvm module on the node, and read the kernel's log.",
    ),
    "CUDA_ERROR_SYSTEM_NOT_READY": (
        "the node's NVSwitches are not set up",
        "Start nvidia-fabricmanager on the node, in the same version as the driver.",
    ),
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": (
        "the driver's library and its kernel module have different versions",
        "Drain the node and reboot it, so that it loads the new module.",
    ),
    "CUDA_ERROR_ECC_UNCORRECTABLE": (
        "its memory has errors",
        "Drain the node, and reset the GPU with `nvidia-smi -r`. If it happens again, have the card replaced.",
    ),
    "WRONG_RESULT": ("its result differs from the CPU's", "Cordon the node, and run NVIDIA's diagnostics on the card."),
}


class NodeProof(TypedDict):
    node: str
    proof: Proof


class Seen(TypedDict):
    proofs: list[NodeProof]
    untested: dict[str, str]


def observe(run: Run) -> Seen:
    """Trains a tiny model on every free GPU, through the driver alone, and compares each bit with the CPU's result."""
    tried = run.shared(gpu_pods.try_each_node)
    # On each node, the last pod that gave a proof had the most GPUs.
    widest = {trial.node: trial for trial in sorted(tried.trials, key=lambda trial: bool(trial.proof))}
    proofs, untested = [], dict(tried.untested)
    for node, trial in widest.items():
        if trial.is_simulated:
            untested[node] = SIMULATED
        elif not trial.proof:
            untested[node] = NO_PROBE
        elif _lacks_only_memory(trial.proof):
            untested[node] = OUT_OF_MEMORY
        else:
            proofs.append(NodeProof(node=node, proof=trial.proof))
    if not proofs:
        raise _nothing_computed(set(untested.values()))
    return Seen(proofs=proofs, untested=untested)


def _lacks_only_memory(proof: Proof) -> bool:
    errors = {(gpu["error"]["call"], gpu["error"]["name"]) for gpu in proof["gpus"] if "error" in gpu}
    return errors == {("cuCtxCreate_v2", "CUDA_ERROR_OUT_OF_MEMORY")}


def _nothing_computed(reasons: set[str]) -> NotObserved:
    if SIMULATED in reasons:
        return NotObserved("skipped", "the GPUs are simulated, and nothing can compute on them")
    message = f"no GPU could be tested: {', '.join(sorted(reasons))}"
    if OUT_OF_MEMORY in reasons:
        return NotObserved("error", f"{message}; check again when it has ended")
    return NotObserved("blocked" if NO_PROBE in reasons else "skipped", message)


def summarize(seen: Seen) -> str:
    proofs = [entry["proof"] for entry in seen["proofs"]]
    working = sum("error" not in gpu for proof in proofs for gpu in proof["gpus"])
    given = sum(max(len(proof["gpus"]), 1) for proof in proofs)  # a pod in which CUDA finds none was still given one
    return f"bit for bit on {working} of {counted(given, 'GPU')}"


CHECK = Check(
    id="gpu.compute",
    statement="every free GPU computes the same result as a CPU",
    observe=observe,
    summarize=summarize,
    rights=gpu_pods.RIGHTS,
    order=3,
    needs=("gpu.allocation",),
    holds_gpus=True,
)


@CHECK.rule("gpu.cannot-compute")
def cannot_compute(seen: Seen, snapshot: Snapshot) -> Iterator[Claim]:
    """A pod was given a GPU, and could not train a tiny model on it to the CPU's exact result."""
    for entry in seen["proofs"]:
        proof, node = entry["proof"], entry["node"]
        if proof["ok"]:
            continue
        error = _first_error(proof)
        unknown = (f"the driver says {error['name']}", f"Run nvidia-smi on {node}, and read its kernel log.")
        meaning, fix = DRIVER_ERRORS.get(error["name"], unknown)
        yield Claim(
            subject=f"node/{node}",
            summary=f"A GPU on {node} does not compute: {meaning}.",
            evidence=[
                f"{error['call']}: {error['name']}: {error['detail'][:200]}",
                *(f"{gpu['name']}, {gpu['uuid']}, driver {proof['driver']}" for gpu in proof["gpus"] if "uuid" in gpu),
            ],
            fix=fix,
            confidence="certain" if error["name"] == "WRONG_RESULT" else "likely",
        )


def _first_error(proof: Proof) -> DriverError:
    if "error" in proof:
        return proof["error"]
    return next((gpu["error"] for gpu in proof["gpus"] if "error" in gpu), NO_DEVICE)
