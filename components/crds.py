"""An operator's CRDs, from upstream's files."""

from collections.abc import Sequence
from typing import Any

import pulumi
import yaml
from pulumi_kubernetes.apiextensions import CustomResource

from seatrial import catalog
from seatrial.components.part import Part
from seatrial.kube import CRDS, Object

# Under these keys of a schema lie a user's values or field names, and "description" may be one.
LITERAL_KEYS = ("default", "enum", "example")


def declare(part: Part, files: Sequence[catalog.File]) -> list[pulumi.Resource]:
    """They are kept, since deleting a CRD deletes every job of its kind."""
    return [
        CustomResource(
            **part.named(CRDS, definition["metadata"]["name"], keep=True),
            api_version=CRDS.api_version,
            kind=CRDS.kind,
            spec=without_descriptions(definition["spec"]),
        )
        for data in part.obtain(files)
        for definition in _definitions(data)
    ]


def _definitions(data: bytes) -> list[Object]:
    # PyYAML's C parser, since these are megabytes and are read on every run.
    documents = yaml.load_all(data, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    return [document for document in documents if document and document["kind"] == CRDS.kind]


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
