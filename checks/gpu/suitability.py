"""Whether and how the PyTorch image can use a node's GPUs. A small pod tells us, before that image is pulled."""

from seatrial.checks.gpu import gpu_nodes, gpu_pods
from seatrial.checks.gpu.gpu_pods import Trials
from seatrial.checks.harness.run import Run, if_allowed
from seatrial.products.pytorch import LEAST_CAPABILITY, LEAST_DRIVER
from seatrial.settings import Gpu
from seatrial.workloads.records import TRIAL_RANKS


def unsuitable_nodes(run: Run, nodes: list[str]) -> dict[str, str]:
    """Of these nodes, which have a free GPU, those that the job cannot use, and why."""
    reasons = dict.fromkeys(gpu_nodes.by_dra(run), gpu_nodes.BY_DRA)
    tried = _trials(run) if len(set(nodes) - reasons.keys()) >= TRIAL_RANKS else None
    for trial in tried.trials if tried else []:
        if not trial.proof:
            continue
        driver = trial.proof.get("driver")
        if any(gpu.get("capability", LEAST_CAPABILITY) < LEAST_CAPABILITY for gpu in trial.proof["gpus"]):
            reasons[trial.node] = gpu_nodes.OLD_GPU
        elif driver and int(driver.partition(".")[0]) < LEAST_DRIVER:
            reasons[trial.node] = gpu_nodes.OLD_DRIVER
    return {node: reasons[node] for node in nodes if node in reasons}


def gpu_settings(run: Run) -> Gpu:
    """For a job that takes GPUs: the stack's settings, with the RuntimeClass that pods turned out to need."""
    tried = _trials(run)
    return tried.gpu if tried else run.settings.gpu


def _trials(run: Run) -> Trials | None:
    """Simulated GPUs have no driver to ask."""
    if "gpu" in run.settings.simulated or not if_allowed(run.nodes):
        return None
    return run.shared(gpu_pods.try_one_on_each)
