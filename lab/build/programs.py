"""Which programs the lab runs, and where each comes from."""

import os
import shutil
from importlib.metadata import version
from pathlib import Path

from seatrial import products
from seatrial.lab.build import conda
from seatrial.lab.build.golang import Module, c_compiler
from seatrial.lab.build.steps import Step, Work
from seatrial.names import cache_folder

KUBERNETES_VERSION = "1.34.3"
PULUMI_VERSION = "v3.277.0"
PROVIDER = "pulumi-resource-kubernetes"

# One module, so that the programs compile their Kubernetes libraries once.
PLATFORM = Module(
    "platform",
    {
        "github.com/flannel-io/flannel": products.flannel.VERSION,
        "github.com/tencentcloud/tencentcloud-sdk-go/tencentcloud/common": "v1.3.103",  # for Flannel
        "github.com/kubeflow/training-operator": products.training_operator.VERSION,
        "github.com/kubeflow/mpi-operator": products.mpi_operator.VERSION,
        "github.com/kubeflow/trainer/v2": products.trainer.VERSION,
        "sigs.k8s.io/jobset": products.jobset.VERSION,
        "github.com/NVIDIA/k8s-device-plugin": products.device_plugin.VERSION,
        "github.com/cloudnativelabs/kube-router/v2": "v2.1.0",
        "sigs.k8s.io/controller-tools": "v0.23.0",
    },
    {
        "flanneld": "github.com/flannel-io/flannel",
        "training-operator": "github.com/kubeflow/training-operator/cmd/training-operator.v1",
        "mpi-operator": "github.com/kubeflow/mpi-operator/cmd/mpi-operator",
        "trainer": "github.com/kubeflow/trainer/v2/cmd/trainer-controller-manager",
        "jobset": "sigs.k8s.io/jobset",
        "nvidia-device-plugin": "github.com/NVIDIA/k8s-device-plugin/cmd/nvidia-device-plugin",
        "kube-router": "github.com/cloudnativelabs/kube-router/v2/cmd/kube-router",
        "controller-gen": "sigs.k8s.io/controller-tools/cmd/controller-gen",
    },
)

# The last release of the CNI plugins that held Flannel's, and the ancestor of today's.
FLANNEL_CNI = Module(
    "flannel cni",
    {"github.com/containernetworking/plugins": "v0.9.1"},
    {"flannel": "github.com/containernetworking/plugins/plugins/meta/flannel"},
)

ZOT = Module(
    "zot",
    {"zotregistry.dev/zot/v2": products.zot.VERSION},
    {"zot": "zotregistry.dev/zot/v2/cmd/zot"},
    tidy=False,  # its extensions, which the minimal build leaves out, import hundreds of modules
)

# The first release's registry.
DISTRIBUTION_VERSION = "3.1.1"
DISTRIBUTION = Module(
    "distribution",
    {"github.com/distribution/distribution/v3": f"v{DISTRIBUTION_VERSION}"},
    {"registry": "github.com/distribution/distribution/v3/cmd/registry"},
)

# These four use other versions of Kubernetes' libraries than the platform does, and than one another.
KUEUE = Module("kueue", {"sigs.k8s.io/kueue": "v0.17.8"}, {"kueue": "sigs.k8s.io/kueue/cmd/kueue"}, tidy=False)

_RAY_OPERATOR = "github.com/ray-project/kuberay/ray-operator"
KUBERAY = Module("kuberay", {_RAY_OPERATOR: "v1.8.0"}, {"kuberay": _RAY_OPERATOR}, tidy=False)

# Istio's tags are no versions to Go, so this is a commit of its main branch.
ISTIO = Module(
    "istio",
    {"istio.io/istio": "v0.0.0-20260827124520-eed52ebb66ad"},
    {
        "pilot-discovery": "istio.io/istio/pilot/cmd/pilot-discovery",
        "pilot-agent": "istio.io/istio/pilot/cmd/pilot-agent",
        "istioctl": "istio.io/istio/istioctl/cmd/istioctl",
    },
    tidy=False,
)

# Volcano imports k8s.io/kubernetes, which names no real version of these.
_KUBERNETES_LIBRARIES = """
    api apiextensions-apiserver apimachinery apiserver cli-runtime client-go cloud-provider cluster-bootstrap
    code-generator component-base component-helpers controller-manager cri-api cri-client csi-translation-lib
    dynamic-resource-allocation endpointslice externaljwt kube-aggregator kube-controller-manager kube-proxy
    kube-scheduler kubectl kubelet metrics mount-utils pod-security-admission sample-apiserver
"""
VOLCANO = Module(
    "volcano",
    {"volcano.sh/volcano": "v1.14.1", "volcano.sh/apis": "v1.14.1"},
    {"vc-scheduler": "volcano.sh/volcano/cmd/scheduler"},
    replaces={"volcano.sh/apis": "v1.14.1"} | {f"k8s.io/{name}": "v0.34.1" for name in _KUBERNETES_LIBRARIES.split()},
    tidy=False,
)

# Pulumi and its provider do not compile in one module.
_PULUMI = Module(
    "pulumi",
    {"github.com/pulumi/pulumi/pkg/v3": PULUMI_VERSION},
    {"pulumi": "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi"},
)
_PROVIDER = Module(
    "provider",
    {"github.com/pulumi/pulumi-kubernetes/provider/v4": "v4.0.0-20260115033456-f47bc2d6f199"},
    {PROVIDER: "."},
    # Upstream's own main needs a generated schema, which the Python SDK never asks for.
    main="""package main

import "github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"

func main() { provider.Serve("kubernetes", "4.25.0", []byte("{}"), nil) }
""",
)


def kubernetes() -> Step:
    specs = [f"kubernetes-{part}={KUBERNETES_VERSION}" for part in ("server", "node", "client")]
    specs += ["etcd=3.4.16", "coredns=1.8.4", "runc=1.4.1", "cni-plugins=1.3.0"]
    return conda.environment("kubernetes", specs, seconds=60)


def policy_agent() -> Step:
    """Flannel enforces no NetworkPolicy. kube-router does, beside any CNI."""
    return PLATFORM.program("kube-router", seconds=65)


def simulated_nvml() -> Step:
    source = Path(__file__).with_name("nvml.c")

    def make(work: Work) -> None:
        work.run(c_compiler().path, "-shared", "-fPIC", "-O2", "-o", work.out / "libnvidia-ml.so.1", source)

    return Step("simulated nvml", make, source.read_text(), tools=c_compiler().steps)


def pulumi() -> Step:
    stamp = f"-X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version={PULUMI_VERSION}"
    return _PULUMI.program("pulumi", seconds=240, link_flags=stamp)


def provider() -> Step:
    return _PROVIDER.program(PROVIDER, seconds=500)


def installed_pulumi() -> Path | None:
    """The user's `pulumi`, if it is a full install: one that brings its Python language host."""
    for folder in os.get_exec_path():
        if found := shutil.which("pulumi", path=folder):
            real = Path(found).resolve()
            ours = Path(folder).is_relative_to(cache_folder())
            if not ours and real.with_name("pulumi-language-python").exists():
                return real
    return None


def installed_provider() -> Path | None:
    """The provider plugin that matches our SDK, if the user's Pulumi has downloaded it."""
    home = Path(os.environ.get("PULUMI_HOME") or Path.home() / ".pulumi")
    plugin = home / "plugins" / f"resource-kubernetes-v{version('pulumi-kubernetes')}" / PROVIDER
    return plugin if plugin.exists() else None
