"""Which rows of the catalog a stack needs."""

from seatrial import catalog
from seatrial.settings import Settings


def images(settings: Settings) -> list[catalog.Image]:
    needed = [catalog.PYTHON]
    if settings.network.installed:
        needed += [catalog.FLANNEL, catalog.FLANNEL_CNI]
    if settings.gpu.installed:
        needed.append(catalog.DEVICE_PLUGIN)
    if settings.operators.training_operator.installed:
        needed.append(catalog.TRAINING_OPERATOR)
    if settings.operators.training_operator.present:
        needed.append(catalog.TORCH)
    return needed


def files(settings: Settings) -> list[catalog.File]:
    if settings.operators.training_operator.installed:
        return list(catalog.TRAINING_OPERATOR_CRDS.values())
    return []
