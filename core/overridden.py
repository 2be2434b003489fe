"""The images that a stack's `image` overrides bring, and those of ours that they replace."""

from seatrial import products
from seatrial.products import Image
from seatrial.settings import Settings


def images(settings: Settings) -> list[str]:
    """Each is pulled as it is written, whatever the mirror."""
    return list(dict.fromkeys(part.image for part in settings.parts().values() if part.installed and part.image))


def replaced_images(settings: Settings) -> list[Image]:
    """Python's is never among them, since `check` runs it too."""
    usual = {f"operators.{name}": product.images[0] for name, product in products.OPERATORS.items()}
    usual |= {"network": products.flannel.IMAGE, "gpu": products.device_plugin.IMAGE}
    usual |= {"queues": products.kueue.IMAGE, "registry": products.zot.IMAGE}
    return [usual[path] for path, part in settings.parts().items() if part.installed and part.image and path in usual]
