"""The lab's images. Each keeps the paths and the entry point of upstream's."""

from collections.abc import Callable
from dataclasses import dataclass

from seatrial import catalog
from seatrial.lab.build import layers, programs
from seatrial.lab.build.programs import FLANNEL_CNI, PLATFORM
from seatrial.lab.build.steps import Step

REGISTRY = "lab.invalid"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

PAUSE = catalog.Image("pause", f"{REGISTRY}/pause", "1")
COREDNS = catalog.Image("coredns", f"{REGISTRY}/coredns", "1")

COMPILE_STANDARD_LIBRARY = "import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), quiet=2)"
TRAIN_ONE_STEP = """
import torch, torch.distributed.run, torch.utils.data
torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
model(torch.ones(1)).backward()
torch.optim.SGD(model.parameters()).step()
torch.distributed.destroy_process_group()
"""


@dataclass(frozen=True)
class Recipe:
    layers: list[Step]
    entrypoint: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    path: str = PATH

    def config(self) -> dict[str, object]:
        return {"Env": [f"PATH={self.path}"], "Entrypoint": self.entrypoint, "Cmd": self.command}


def _program(step: Step, at: str, source: str = "") -> Step:
    return layers.files(source.rpartition("/")[2] or step.name, {at: (step, source or step.name)})


def _pause() -> Recipe:
    return Recipe([], ("sleep", "2147483647"))


def _coredns() -> Recipe:
    return Recipe([_program(programs.kubernetes(), "/coredns", "bin/coredns")], ("/coredns",))


def _flannel() -> Recipe:
    daemon = _program(PLATFORM.program("flanneld", seconds=110), "/opt/bin/flanneld")
    return Recipe([layers.system("iptables"), daemon], ("/opt/bin/flanneld",))


def _flannel_cni() -> Recipe:
    return Recipe([_program(FLANNEL_CNI.program("flannel", seconds=15), "/flannel")])


def _device_plugin() -> Recipe:
    plugin = _program(PLATFORM.program("nvidia-device-plugin", seconds=25), "/usr/bin/nvidia-device-plugin")
    library = _program(programs.simulated_nvml(), "/usr/lib/libnvidia-ml.so.1", "libnvidia-ml.so.1")
    return Recipe([plugin, library], ("nvidia-device-plugin",))


def _training_operator() -> Recipe:
    return Recipe([_program(PLATFORM.program("training-operator", seconds=35), "/manager")], ("/manager",))


def _python() -> Recipe:
    specs = [f"python={catalog.PYTHON_VERSION}"]
    layer = layers.python("python", "/usr/local", specs, COMPILE_STANDARD_LIBRARY, seconds=45)
    return Recipe([layer], command=("python",))


def _torch() -> Recipe:
    specs = ["python=3.12", f"pytorch {catalog.TORCH_VERSION}.* cpu_generic*", "numpy"]
    layer = layers.python("torch", "/opt/conda", specs, TRAIN_ONE_STEP, seconds=150)
    return Recipe([layer], command=("bash",), path=f"/opt/conda/bin:{PATH}")


RECIPES: dict[catalog.Image, Callable[[], Recipe]] = {
    PAUSE: _pause,
    COREDNS: _coredns,
    catalog.FLANNEL: _flannel,
    catalog.FLANNEL_CNI: _flannel_cni,
    catalog.DEVICE_PLUGIN: _device_plugin,
    catalog.TRAINING_OPERATOR: _training_operator,
    catalog.PYTHON: _python,
    catalog.TORCH: _torch,
}
