"""Which rows of the catalog a stack needs."""

import platform
from dataclasses import replace
from importlib.metadata import version

from seatrial import catalog, jobs
from seatrial.settings import Settings


def images(settings: Settings) -> list[catalog.Image]:
    """Those of the parts that are no charts."""
    operators, providers = settings.operators, settings.providers().values()
    training = operators.training_operator
    needed = {
        catalog.PYTHON: True,
        catalog.TORCH: training.present or operators.trainer.installed,
        catalog.FLANNEL: "flannel" in providers,
        catalog.FLANNEL_CNI: "flannel" in providers,
        catalog.DEVICE_PLUGIN: "device-plugin" in providers,
        catalog.TRAINING_OPERATOR: training.installed,
        catalog.KUBECTL_DELIVERY: training.installed and jobs.MPI_V1 in operators.kinds(),
        catalog.TRAINER: operators.trainer.installed,
        catalog.JOBSET: operators.jobset.installed,
        catalog.MPI_OPERATOR: operators.mpi.installed,
        catalog.ADAPTDL: operators.adaptdl.installed,
        catalog.REGISTRY: settings.registry.installed,
    }
    return [image for image, wanted in needed.items() if wanted]


def crds(settings: Settings, operator: str) -> list[catalog.File]:
    if operator == "trainingOperator":
        return [catalog.TRAINING_OPERATOR_CRDS[kind.plural] for kind in settings.operators.kinds(operator)]
    return {
        "trainer": catalog.TRAINER_CRDS,
        "jobset": [catalog.JOBSET_CRD],
        "mpi": [catalog.MPI_OPERATOR_CRD],
        "adaptdl": [catalog.ADAPTDL_CRD],
    }[operator]


def files(settings: Settings) -> list[catalog.File]:
    installed = (name for name, part in settings.operators.by_name().items() if part.installed)
    return [file for name in installed for file in crds(settings, name)]


def charts(settings: Settings) -> list[catalog.File]:
    return [chart for provider in settings.providers().values() for chart in catalog.CHARTS.get(provider, [])]


def images_of_charts(settings: Settings) -> list[catalog.Image]:
    """With our values. A user's own may turn on more."""
    found = [image for each in settings.providers().values() for image in catalog.CHART_IMAGES.get(each, [])]
    if settings.gpu.installed and settings.gpu.driver_os:
        driver, *others = catalog.GPU_DRIVER_IMAGES.values()
        found += [replace(driver, tag=f"{driver.tag}-{settings.gpu.driver_os}"), *others]
    return list(dict.fromkeys(found))


def plugin() -> catalog.File:
    """For this machine, and the library that is installed here."""
    machine = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine().lower())
    return catalog.provider_plugin(version("pulumi-kubernetes"), f"{platform.system().lower()}-{machine}")
