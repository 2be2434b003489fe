"""`seatrial artifacts`."""

import json
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from seatrial import artifacts as needed
from seatrial import downloads, overridden, products, stacks
from seatrial.cli.options import StackName
from seatrial.cli.terminal import say, show
from seatrial.settings import Settings


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def artifacts(
    stack: StackName,
    download: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Download the charts, CRD files and plugin into FOLDER.")
    ] = None,
    output: Annotated[Format, typer.Option("--format", help="The format of the list on stdout.")] = Format.TEXT,
) -> None:
    """List the images, charts, CRD files and plugin that a stack needs, with their places in its mirror."""
    settings = stacks.load(stack)
    files = {"chart": needed.charts(settings), "crd": needed.files(settings), "plugin": [needed.plugin()]}
    rows = list(_images(settings))
    for kind, own in files.items():
        rows += [{"kind": kind, "source": file.url, "mirrored": file.name, "sha256": file.sha256} for file in own]
    if output == Format.JSON:
        show(json.dumps({"schema": 1, "artifacts": rows}, indent=1))
    else:
        show("\n".join(f"{row['kind']}\t{row['source']}\t{row['mirrored'] or '-'}" for row in rows))
    if download:
        downloads.fill(download, _announced([file for own in files.values() for file in own]))
        say(f"Set seatrial:mirror.files to {download}, and copy the images with a tool such as crane or skopeo.")


def _images(settings: Settings) -> Iterator[dict[str, str | None]]:
    mirror = settings.mirror.images
    if settings.watch.installed:
        settings.watch.required_image()  # without it, the list would look complete
    for image in needed.images(settings) + needed.images_of_charts(settings):
        if image not in overridden.replaced_images(settings):
            yield {"kind": "image", "source": image.reference(), "mirrored": mirror and image.reference(mirror)}
    for reference in overridden.images(settings):
        yield {"kind": "image", "source": reference, "mirrored": None}
    if settings.operators.adaptdl.installed:
        yield {"kind": "image", "source": products.adaptdl.PLACEHOLDER_IMAGE.reference(), "mirrored": None}


def _announced(files: list[products.File]) -> Iterator[products.File]:
    for file in files:
        if file.sha256:
            say(f"Getting {file.name}")
        else:
            say(f"Getting {file.name}, for which seatrial knows no checksum")
        yield file
