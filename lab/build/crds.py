"""The lab's mirror folder: the operators' CRD files, generated from their Go types."""

import hashlib
import shutil
from pathlib import PurePosixPath

from seatrial import catalog
from seatrial.lab.build.golang import c_compiler, go, run_go
from seatrial.lab.build.programs import PLATFORM
from seatrial.lab.build.steps import Step, Work

OPTIONS = "crd:generateEmbeddedObjectMeta=true,allowDangerousTypes=true,maxDescLen=0"
API_PACKAGES = {
    "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1": catalog.TRAINING_OPERATOR_CRDS.values()
}


def mirror(files: list[catalog.File]) -> Step:
    sources, generator = PLATFORM.sources(), PLATFORM.program("controller-gen", seconds=15)
    wanted = {
        package: names
        for package, offered in API_PACKAGES.items()
        if (names := [file.name for file in offered if file in files])
    }

    def make(work: Work) -> None:
        sums = []
        for package, names in wanted.items():
            arguments = [OPTIONS, f"paths={package}", f"output:dir={work.scratch}"]
            run_go(work, *arguments, cwd=sources.path, command=generator.path / "controller-gen")
            for name in names:
                target = work.out / name
                target.parent.mkdir(exist_ok=True)
                shutil.copy(work.scratch / PurePosixPath(name).name, target)
                sums.append(f"{hashlib.sha256(target.read_bytes()).hexdigest()}  {name}\n")
        (work.out / "SHA256SUMS").write_text("".join(sums))

    needs, tools = (sources, generator), (*go().steps, *c_compiler().steps)
    return Step("crd files", make, [OPTIONS, wanted], needs if wanted else (), tools if wanted else (), seconds=15)
