"""The watcher's image, made of the seatrial that runs this. Only its last layer changes with seatrial's source."""

from importlib import metadata, resources
from pathlib import Path

from seatrial import products
from seatrial.lab.build import conda, layers
from seatrial.lab.build.images import RECIPES, Recipe

SITE_PACKAGES = f"/usr/local/lib/python{products.python.VERSION}/site-packages"
PACKAGES = ("seatrial", "seatrial.checks", "seatrial.cli", "seatrial.components", "seatrial.lab")
COMMAND = "#!/usr/local/bin/python\nfrom seatrial.cli.main import main\n\nmain()\n"
# Of seatrial's dependencies, those that `watch`, `why` and `check` import. The installer's are most of the size.
LIBRARIES = (
    *("cryptography", "jinja2", "kubernetes", "prometheus-client", "pydantic", "pyyaml", "requests", "rich"),
    *("ruamel.yaml", "typer", "typing-extensions", "urllib3", "websocket-client"),
)


def recipe() -> Recipe:
    # The image's own version, so that what it installs and compiles fits there.
    python = conda.environment("python with pip", [f"python={products.python.VERSION}", "pip"], seconds=20)
    requirements = [f"{name}=={metadata.version(name)}" for name in LIBRARIES]
    own = [
        layers.wheels("watcher libraries", python, SITE_PACKAGES, requirements, seconds=60),
        layers.sources("watcher source", python, installed_files()),
    ]
    return Recipe([*RECIPES[products.python.IMAGE]().layers, *own], entrypoint=("seatrial",), command=("watch",))


def installed_files() -> dict[str, bytes]:
    """By their paths in the image, whether this seatrial runs from a wheel or from a checkout."""
    version = metadata.version("seatrial")
    about = f"Metadata-Version: 2.1\nName: seatrial\nVersion: {version}\n"
    placed = {
        "/usr/local/bin/seatrial": COMMAND.encode(),
        f"{SITE_PACKAGES}/seatrial-{version}.dist-info/METADATA": about.encode(),
    }
    for package in PACKAGES:
        folder = Path(str(resources.files(package)))
        for file in folder.rglob("*"):
            if file.is_file() and file.suffix != ".pyc":
                placed[f"{SITE_PACKAGES}/{package.replace('.', '/')}/{file.relative_to(folder)}"] = file.read_bytes()
    return placed
