"""The JSON Schema of a stack file, for editors. It follows the models, and the short forms that their readers take."""

import ast
import inspect
import re
from itertools import pairwise
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from seatrial.settings import PREFIX, PartSettings, Settings
from seatrial.settings.check import TAINT
from seatrial.settings.finding_ids import FINDING_IDS

Json = dict[str, Any]

MODES = ["install", "existing", "none"]
LABEL_TEXT = {"type": ["integer", "boolean"]}
# By the name of a validator that reads a value before its type does, what else it takes.
SHORT_FORMS: dict[str, Json | None] = {
    "as_label_text": LABEL_TEXT,
    "_from_taint": {"type": "string", "pattern": "^" + re.sub(r"\?P<\w+>", "", TAINT.pattern) + "$"},
    "_bare_mode": {"enum": MODES},
    "_bare_namespace": {"type": "string"},
    "_labels_are_text": {"type": "object", "additionalProperties": {"anyOf": [{"type": "string"}, LABEL_TEXT]}},
    **dict.fromkeys(("_as_written", "_with_length", "str")),
}
ANY_SCALAR = {"type": ["string", "number", "boolean"]}
SECRET = {"type": "object", "properties": {"secure": {"type": "string"}}, "required": ["secure"]}
PULUMIS_KEYS = {
    "encryptionsalt": {"type": "string", "description": "Pulumi writes this for a passphrase."},
    "encryptedkey": {"type": "string", "description": "Pulumi writes this for a cloud's secrets provider."},
    "secretsprovider": {"type": "string", "description": "What Pulumi encrypts the stack's secrets with."},
    "environment": {"type": ["array", "object"], "description": "The Pulumi ESC environments to import."},
}
# For the fields that the manual describes in prose, and that so have no text of their own.
DESCRIPTIONS = {
    "mode": "`install` it, use an `existing` one, which is never written to, or have `none`.",
    "node_selector": "The labels of the nodes on which its pods run.",
    "tolerations": "The taints that its pods tolerate, as in a pod.",
    "values": "Helm values, which are laid over ours.",
    "resources": "Requests and limits for its container, as in a pod.",
    "replicas": "How many pods it runs.",
    "args": "More arguments for its program.",
    "image": "Another image for it, with a tag or a digest.",
    "cluster": "The cluster to which this stack belongs.",
    "operators": "The operators that run training jobs.",
    "mirror": "Where images and files come from, for a cluster without the internet.",
    "check": "What the site asks of the objects that `seatrial check` makes.",
    "floors": "The least speeds that `seatrial check` accepts.",
}


def stack_schema() -> Json:
    settings = Settings.model_json_schema(schema_generator=_Generator, ref_template="#/definitions/{model}")
    definitions, sections = settings["$defs"], settings["properties"]
    files = definitions["Mirror"]["properties"]["files"]
    files["anyOf"] = [{"type": files.pop("type")}, SECRET]  # Pulumi may have encrypted it
    config = {
        "type": "object",
        "description": "The stack's settings.",
        # As in Pulumi, a bare key belongs to the project.
        "properties": {f"{PREFIX}:{name}": section for name, section in sections.items()}
        | {name: section | {"doNotSuggest": True} for name, section in sections.items()},
        # Other packages have settings too, but one of ours under another prefix would be ignored.
        "patternProperties": {f"^(?!{PREFIX}:)[^:]+:(?!({'|'.join(sections)})$)": {}},
        "additionalProperties": False,
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",  # the newest that every editor reads
        "$comment": "Written by `seatrial schema`. Run that again after an upgrade.",
        "title": "A stack of seatrial",
        "type": "object",
        "properties": {"config": config, **PULUMIS_KEYS},
        "required": ["config"],
        "additionalProperties": False,
        "definitions": definitions,
    }


def meanings(section: type[BaseModel]) -> dict[str, str]:
    """The text beneath each field that this class declares."""
    (declared,) = ast.parse(inspect.getsource(section)).body
    assert isinstance(declared, ast.ClassDef)
    return {
        ast.unparse(field.target): str(text.value.value)
        for field, text in pairwise(declared.body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr) and isinstance(text.value, ast.Constant)
    }


def _or_short_forms(made: Json, readers: list[str]) -> Json:
    # It is better to let a wrong value pass, which the reader then refuses, than to mark a right one.
    others = [form for name in readers if (form := SHORT_FORMS.get(name, ANY_SCALAR))]
    return {"anyOf": [made, *others]} if others else made


class _Generator(GenerateJsonSchema):
    def model_schema(self, schema: core_schema.ModelSchema) -> Json:
        model, made = schema["cls"], super().model_schema(schema)
        texts = dict(DESCRIPTIONS)
        for base in reversed(model.__mro__):
            if issubclass(base, BaseModel) and base is not BaseModel:
                texts |= meanings(base)
        for name, field in model.model_fields.items():
            if name in texts:
                plain = re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", texts[name])  # a link into the manual leads nowhere
                made["properties"][field.alias]["description"] = " ".join(plain.split())
        readers = model.__pydantic_decorators__.model_validators
        return _or_short_forms(made, [name for name, reader in readers.items() if reader.info.mode == "before"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: core_schema.NullableSchema) -> Json:
        """A key is left out, and never left blank."""
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> Json:
        default = schema.get("default")
        if isinstance(default, PartSettings):
            return self.generate_inner(schema["schema"]) | {"default": default.mode}
        if default is None or isinstance(default, BaseModel):
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def dict_schema(self, schema: core_schema.DictSchema) -> Json:
        made = {"type": "object", "additionalProperties": self.generate_inner(schema["values_schema"])}
        if pattern := self.generate_inner(schema["keys_schema"]).get("pattern"):
            made["propertyNames"] = {"pattern": pattern}
        return made

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> Json:
        made = self.generate_inner(schema["schema"])
        if "properties" in made:  # a section's own short form is added once the section is complete
            return made
        return _or_short_forms(made, [getattr(schema["function"]["function"], "__name__", "")])

    def function_after_schema(self, schema: core_schema.AfterValidatorFunctionSchema) -> Json:
        made, validator = self.generate_inner(schema["schema"]), schema["function"]["function"]
        name = getattr(validator, "__qualname__", "")
        if name.startswith("matching."):
            return made | {"pattern": f"^({inspect.getclosurevars(validator).nonlocals['pattern']})$"}
        if name == "_known_finding":
            return made | {"enum": list(FINDING_IDS)}
        return made
