"""Which images and files of the upstream products a stack needs."""

import platform
from dataclasses import replace
from importlib.metadata import version

from seatrial import products, workloads
from seatrial.products import File, Image, Product
from seatrial.settings import Settings


def providers(settings: Settings) -> dict[str, Product]:
    """The product that the stack installs for each part that has a `provider`."""
    return {part: products.PROVIDERS[part][name] for part, name in settings.providers().items()}


def images(settings: Settings) -> list[Image]:
    """The images of the parts that are not installed from charts."""
    operators = settings.operators
    needed = [products.python.IMAGE]
    if operators.training_operator.present or operators.trainer.installed:
        needed.append(products.pytorch.IMAGE)
    for product in providers(settings).values():
        if not product.charts:
            needed += product.images
    for name, product in products.OPERATORS.items():
        if operators.by_name()[name].installed:
            needed += product.images
            if workloads.MPI_V1 in operators.kinds(name):
                needed.append(products.training_operator.KUBECTL_DELIVERY_IMAGE)
    if operators.kuberay.present:
        needed.append(products.kuberay.RAY_IMAGE)
    if settings.queues.installed:
        needed.append(products.kueue.IMAGE)
    if settings.registry.installed:
        needed.append(products.zot.IMAGE)
    return needed


def crds(settings: Settings, operator: str) -> list[File]:
    if operator == "trainingOperator":  # it may leave the CRD of MPIJob to MPI Operator
        return [products.training_operator.CRDS[kind.plural] for kind in settings.operators.kinds(operator)]
    return list(products.OPERATORS[operator].crds)


def files(settings: Settings) -> list[File]:
    installed = (name for name, part in settings.operators.by_name().items() if part.installed)
    needed = [file for name in installed for file in crds(settings, name)]
    if settings.queues.installed:
        needed += products.kueue.CRDS
    return needed


def charts(settings: Settings) -> list[File]:
    return [chart for product in providers(settings).values() for chart in product.charts]


def images_of_charts(settings: Settings) -> list[Image]:
    """The images that the charts run with our values. A user's own values may turn on more."""
    found = [image for product in providers(settings).values() if product.charts for image in product.images]
    if settings.gpu.installed and settings.gpu.driver_os:
        driver, *others = products.gpu_operator.DRIVER_IMAGES.values()
        found += [replace(driver, tag=f"{driver.tag}-{settings.gpu.driver_os}"), *others]
    return list(dict.fromkeys(found))


def plugin() -> File:
    """Pulumi's Kubernetes provider, for this machine and the version of the library that is installed."""
    machine = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine().lower())
    name = f"pulumi-resource-kubernetes-v{version('pulumi-kubernetes')}-{platform.system().lower()}-{machine}.tar.gz"
    return File(f"plugins/{name}", f"https://get.pulumi.com/releases/plugins/{name}", None)
