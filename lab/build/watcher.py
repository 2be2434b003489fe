"""The watcher's image, made of the seatrial that runs this. Only its last layer changes with seatrial's source."""

from importlib import metadata

from seatrial import products
from seatrial.lab.build import conda, layers
from seatrial.lab.build.steps import Step

PREFIX = "/usr/local"
# Of seatrial's dependencies, those that `watch`, `why` and `check` import. The installer's are most of the size.
LIBRARIES = (
    *("cryptography", "jinja2", "kubernetes", "prometheus-client", "pydantic", "pyyaml", "requests", "rich"),
    *("ruamel.yaml", "typer", "typing-extensions", "urllib3", "websocket-client"),
)


def _python() -> Step:
    """The same version as the image's, so that what it installs and compiles fits there."""
    return conda.environment("python with pip", [f"python={products.python.VERSION}", "pip"], seconds=20)


def _requirements() -> list[str]:
    return [f"{name}=={metadata.version(name)}" for name in LIBRARIES]


def libraries() -> Step:
    folder = f"{PREFIX}/lib/python{products.python.VERSION}/site-packages"
    return layers.wheels("watcher libraries", _python(), folder, _requirements(), seconds=60)
