"""The lab's mirror folder: the operators' CRD files, generated from their Go types."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import PurePosixPath

from seatrial import products, workloads
from seatrial.kube import CRDS
from seatrial.lab.build.golang import Module, c_compiler, go, run_go
from seatrial.lab.build.programs import KUBERAY, KUEUE, PLATFORM
from seatrial.lab.build.steps import Step, Work

OPTIONS = "crd:generateEmbeddedObjectMeta=true,allowDangerousTypes=true,maxDescLen=0"


@dataclass(frozen=True)
class ApiPackage:
    path: str
    module: Module
    files: list[products.File]


API_PACKAGES = [
    ApiPackage(
        "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1",
        PLATFORM,
        [*products.training_operator.CRDS.values()],
    ),
    ApiPackage("github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1", PLATFORM, products.trainer.CRDS),
    ApiPackage("sigs.k8s.io/jobset/api/jobset/v1alpha2", PLATFORM, [products.jobset.CRD]),
    ApiPackage("github.com/kubeflow/mpi-operator/pkg/apis/kubeflow/v2beta1", PLATFORM, [products.mpi_operator.CRD]),
    ApiPackage("github.com/ray-project/kuberay/ray-operator/apis/ray/v1", KUBERAY, products.kuberay.CRDS),
    ApiPackage("sigs.k8s.io/kueue/apis/kueue/v1beta2", KUEUE, products.kueue.CRDS),
]


def files_for(needed: list[products.File]) -> list[products.File]:
    """Each API package whole, so that another of an operator's kinds can be switched on in a running lab."""
    return list(dict.fromkeys([*(file for package in _packages(needed) for file in package.files), *needed]))


def _packages(files: list[products.File]) -> list[ApiPackage]:
    return [package for package in API_PACKAGES if any(file in files for file in package.files)]


def _open_crd(kind: workloads.Workload) -> str:
    """For an operator that has no Go types: a CRD that takes any fields."""
    anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": kind.api_version.partition("/")[2], "served": True, "storage": True}
    spec = {
        "group": kind.group,
        "scope": "Namespaced",
        "names": {"kind": kind.kind, "plural": kind.plural},
        "versions": [{**version, "schema": anything, "subresources": {"status": {}}}],
    }
    metadata = {"name": f"{kind.plural}.{kind.group}"}
    return json.dumps({"apiVersion": CRDS.api_version, "kind": CRDS.kind, "metadata": metadata, "spec": spec})


def mirror(files: list[products.File]) -> Step:
    generator = PLATFORM.program("controller-gen", seconds=15)
    sources = {package.path: package.module.sources() for package in _packages(files)}
    wanted = {package.path: [file.name for file in package.files] for package in _packages(files)}
    written = {products.adaptdl.CRD.name: _open_crd(workloads.ADAPTDL)} if products.adaptdl.CRD in files else {}

    def make(work: Work) -> None:
        contents = {name: text.encode() for name, text in written.items()}
        for package, names in wanted.items():
            arguments = [OPTIONS, f"paths={package}", f"output:dir={work.scratch}"]
            run_go(work, *arguments, cwd=sources[package].path, command=generator.path / "controller-gen")
            contents |= {name: (work.scratch / PurePosixPath(name).name).read_bytes() for name in names}
        for name, data in contents.items():
            (work.out / name).parent.mkdir(exist_ok=True)
            (work.out / name).write_bytes(data)
        sums = (f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in contents.items())
        (work.out / "SHA256SUMS").write_text("".join(sums))

    needs, tools = (*sources.values(), generator), (*go().steps, *c_compiler().steps)
    return Step(
        "crd files", make, [OPTIONS, wanted, written], needs if wanted else (), tools if wanted else (), seconds=15
    )
