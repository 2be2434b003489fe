"""Everything that must be built to run a stack on the lab."""

from dataclasses import dataclass
from pathlib import Path

from seatrial import artifacts
from seatrial.lab.build import crds, debian, images, programs, store
from seatrial.lab.build.steps import Step
from seatrial.settings import Settings


@dataclass(frozen=True)
class Kit:
    kubernetes: Path
    packages: Path
    images: Path
    mirror: Path
    pulumi: Path
    provider: Path
    steps: list[Step]


def kit_for(settings: Settings) -> Kit:
    steps: list[Step] = []

    def built(step: Step) -> Path:
        steps.append(step)
        return step.path

    return Kit(
        images=built(store.image_store([images.PAUSE, images.COREDNS, *artifacts.images(settings)])),
        mirror=built(crds.mirror(artifacts.files(settings))),
        kubernetes=built(programs.kubernetes()),
        packages=built(debian.packages()) / "node",
        pulumi=programs.installed_pulumi() or built(programs.pulumi()) / "pulumi",
        provider=programs.installed_provider() or built(programs.provider()) / programs.PROVIDER,
        steps=steps,
    )
