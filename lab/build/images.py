"""The lab's images. Each keeps the paths and the entry point of upstream's."""

from collections.abc import Callable
from dataclasses import dataclass

from seatrial import products, zipapps
from seatrial.lab.build import istio, layers, programs
from seatrial.lab.build.programs import DISTRIBUTION, FLANNEL_CNI, KUBERAY, KUEUE, PLATFORM, ZOT
from seatrial.lab.build.steps import Step

REGISTRY = "lab.invalid"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def _own(name: str) -> products.Image:
    return products.Image(name, f"{REGISTRY}/{name}", "1")


PAUSE, COREDNS, MESH = _own("pause"), _own("coredns"), _own("mesh")
# Frameworks that no part of a stack needs: `lab up --image` adds them.
PADDLE, MPI, ADAPTDL_TORCH = _own("paddle"), _own("mpi"), _own("adaptdl-torch")
# The first release's registry, from which a test upgrades.
RELEASED_REGISTRY = products.Image("registry", "docker.io/library/registry", programs.DISTRIBUTION_VERSION)

COMPILE_STANDARD_LIBRARY = "import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), quiet=2)"
TRAIN_ONE_STEP = """
import torch, torch.distributed.run, torch.utils.data
torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
model(torch.ones(1)).backward()
torch.optim.SGD(model.parameters()).step()
torch.distributed.destroy_process_group()
"""
# Ray starts a dozen Pythons in each pod. Its site-packages lie under the standard library's folder.
COMPILE_RAY = """
import compileall, re, sysconfig
unused = re.compile("/(tests?|rllib|tune|serve|data|llm|air|train|idlelib)/")
compileall.compile_dir(sysconfig.get_path("stdlib"), quiet=2, rx=unused)
import numpy, ray.scripts.scripts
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
    daemon = _program(PLATFORM.program("flanneld", seconds=95), "/opt/bin/flanneld")
    return Recipe([layers.system("iptables"), daemon], ("/opt/bin/flanneld",))


def _flannel_cni() -> Recipe:
    return Recipe([_program(FLANNEL_CNI.program("flannel", seconds=65), "/flannel")])


def _device_plugin() -> Recipe:
    plugin = _program(PLATFORM.program("nvidia-device-plugin", seconds=25), "/usr/bin/nvidia-device-plugin")
    library = _program(programs.simulated_nvml(), "/usr/lib/libnvidia-ml.so.1", "libnvidia-ml.so.1")
    return Recipe([plugin, library], ("nvidia-device-plugin",))


def _operator(name: str, seconds: int, at: str = "/manager") -> Callable[[], Recipe]:
    return lambda: Recipe([_program(PLATFORM.program(name, seconds), at)], (at,))


def _kueue() -> Recipe:
    return Recipe([_program(KUEUE.program("kueue", seconds=154), "/manager")], ("/manager",))


def _kuberay() -> Recipe:
    return Recipe([_program(KUBERAY.program("kuberay", seconds=101), "/manager")], ("/manager",))


def _kubectl_delivery() -> Recipe:
    kubectl = _program(programs.kubernetes(), "/usr/bin/kubectl", "bin/kubectl")
    return Recipe([kubectl], ("/bin/sh", "-c"), ("cp /bin/kubectl /opt/kube/kubectl",))


def _distribution() -> Recipe:
    return Recipe([_program(DISTRIBUTION.program("registry", seconds=115), "/usr/bin/registry")], ("registry",))


def _zot() -> Recipe:
    path = "/usr/local/bin/zot-linux-amd64-minimal"
    return Recipe([_program(ZOT.program("zot", seconds=150), path)], (path,))


def _mesh() -> Recipe:
    program = zipapps.build("seatrial.lab.mesh.program", ["seatrial.admission", "seatrial.lab.mesh.program"])
    return Recipe([*_python().layers, layers.system("iptables"), layers.zipapp("mesh.pyz", program)])


def _python() -> Recipe:
    specs = [f"python={products.python.VERSION}"]
    layer = layers.python("python", "/usr/local", specs, COMPILE_STANDARD_LIBRARY, seconds=45)
    return Recipe([layer], command=("python",))


def _torch() -> Recipe:
    specs = ["python=3.12", f"pytorch {products.pytorch.VERSION}.* cpu_generic*", "numpy"]
    layer = layers.python("torch", "/opt/conda", specs, TRAIN_ONE_STEP, seconds=150)
    return Recipe([layer], command=("bash",), path=f"/opt/conda/bin:{PATH}")


def _ray() -> Recipe:
    specs = ["python=3.11", f"ray-default={products.kuberay.RAY_VERSION}", "numpy", "libblas * *netlib"]
    return Recipe([layers.python("ray", "/usr/local", specs, COMPILE_RAY, seconds=150)], command=("bash",))


def _with_python(name: str, specs: list[str], warm_up: str, *pip: str) -> Callable[[], Recipe]:
    return lambda: Recipe([layers.python(name, "/usr/local", specs, warm_up, 90, pip)], command=("python",))


RECIPES: dict[products.Image, Callable[[], Recipe]] = {
    PAUSE: _pause,
    COREDNS: _coredns,
    MESH: _mesh,
    products.flannel.IMAGE: _flannel,
    products.flannel.CNI_PLUGIN_IMAGE: _flannel_cni,
    products.device_plugin.IMAGE: _device_plugin,
    products.training_operator.IMAGE: _operator("training-operator", seconds=20),
    products.training_operator.KUBECTL_DELIVERY_IMAGE: _kubectl_delivery,
    products.trainer.IMAGE: _operator("trainer", seconds=20),
    products.jobset.IMAGE: _operator("jobset", seconds=85),
    products.mpi_operator.IMAGE: _operator("mpi-operator", seconds=65, at="/opt/mpi-operator"),
    products.kueue.IMAGE: _kueue,
    products.kuberay.IMAGE: _kuberay,
    products.kuberay.RAY_IMAGE: _ray,
    products.istio.ISTIOD_IMAGE: lambda: Recipe(istio.istiod_layers(), (istio.DISCOVERY,)),
    products.istio.PROXY_IMAGE: lambda: Recipe(istio.proxy_layers(), (istio.AGENT,)),
    products.zot.IMAGE: _zot,
    RELEASED_REGISTRY: _distribution,
    products.python.IMAGE: _python,
    products.pytorch.IMAGE: _torch,
    # AdaptDL leaves its libraries' versions open, and later ones break it.
    products.adaptdl.IMAGE: _with_python(
        "adaptdl-sched",
        ["python=3.8", "pip"],
        "import adaptdl_sched.allocator, adaptdl_sched.controller",
        *(f"adaptdl-sched=={products.adaptdl.VERSION}", "pymoo==0.5.0", "numpy==1.23.5", "yarl==1.8.2"),
    ),
    ADAPTDL_TORCH: _with_python(
        "adaptdl-torch",
        ["python=3.8", "pip", "pytorch 2.4.* cpu*", "numpy=1.23"],
        "import adaptdl.torch",
        *(f"adaptdl=={products.adaptdl.VERSION}", "numpy==1.23.5", "semver<3", "requests"),
    ),
    PADDLE: _with_python("paddle", ["python=3.12", "pip", "setuptools"], "import paddle", "paddlepaddle==3.3.1"),
    MPI: _with_python("mpi", ["python=3.12", "openmpi=5", "mpi4py", "openssh"], "import mpi4py"),
}
