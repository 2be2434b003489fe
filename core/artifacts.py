"""Which rows of the catalog a stack needs."""

from seatrial import catalog, jobs
from seatrial.settings import Settings


def images(settings: Settings) -> list[catalog.Image]:
    operators = settings.operators
    training = operators.training_operator
    needed = {
        catalog.PYTHON: True,
        catalog.TORCH: training.present or operators.trainer.installed,
        catalog.FLANNEL: settings.network.installed,
        catalog.FLANNEL_CNI: settings.network.installed,
        catalog.DEVICE_PLUGIN: settings.gpu.installed,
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
