"""An operator's CRDs, from upstream's files."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pulumi
import yaml
from pulumi_kubernetes.apiextensions import CustomResource

from seatrial import products
from seatrial.components.part import Part
from seatrial.errors import SeatrialError
from seatrial.kube import CRDS, Object
from seatrial.names import cache_folder

# Under these keys of a schema lie a user's values or field names, and "description" may be one.
LITERAL_KEYS = ("default", "enum", "example")


def declare(part: Part, files: Sequence[products.File]) -> list[pulumi.Resource]:
    """They are kept, since deleting a CRD deletes every job of its kind."""
    return [
        CustomResource(
            **part.named(CRDS, definition["metadata"]["name"], keep=True),
            api_version=CRDS.api_version,
            kind=CRDS.kind,
            spec=fitted(definition["spec"]),
        )
        for file, data in zip(files, part.obtain(files), strict=True)
        for definition in definitions(file, data)
    ]


def definitions(file: products.File, data: bytes) -> list[Object]:
    # PyYAML's C parser, since these are megabytes and are read on every run.
    documents = yaml.load_all(data, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    with suppress(yaml.YAMLError):
        if found := [each for each in documents if isinstance(each, dict) and each.get("kind") == CRDS.kind]:
            return found
    raise SeatrialError(f"{file.name} holds no CRD: delete it from the mirror, or from {cache_folder() / 'files'}")


def fitted(spec: Object) -> Object:
    """Upstream's definition, as we install it."""
    slim: Object = without_descriptions(with_stored_version(spec))
    if spec.get("group") == "ray.io":
        # Kueue writes null where a job leaves this out, and the API server would refuse the job.
        _give_default(slim, "rayStartParams", {})
    return slim


def _give_default(node: Any, field: str, value: Any) -> None:
    if isinstance(node, dict):
        if field in node.get("properties", {}):
            node["properties"][field]["default"] = value
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            _give_default(child, field, value)


def with_stored_version(spec: Object) -> Object:
    """An older version needs its controller to convert it, and the CRD outlives the controller."""
    if "versions" not in spec:
        return spec
    return spec | {"versions": [version for version in spec["versions"] if version["storage"]]}


def without_descriptions(node: Any) -> Any:
    """Descriptions are four fifths of a CRD, and Pulumi would store and compare them on every run."""
    if isinstance(node, list):
        return [without_descriptions(item) for item in node]
    if not isinstance(node, dict):
        return node
    kept = {}
    for key, value in node.items():
        if key == "properties":
            kept[key] = {field: without_descriptions(schema) for field, schema in value.items()}
        elif key != "description":
            kept[key] = value if key in LITERAL_KEYS else without_descriptions(value)
    return kept
