"""The schema of a stack file takes what the reader takes, and marks typos."""

import json
import re

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from seatrial import stacks
from seatrial.cli.schema import FILE, schema
from seatrial.cli.stack_schema import stack_schema
from seatrial.errors import UsageError
from tests.support import ROOT

SCHEMA = stack_schema()
FILES = [
    *ROOT.glob("stacks/Pulumi.*.yaml"),
    *ROOT.glob("tests/stored/*/Pulumi.*.yaml"),
    *ROOT.glob("examples/**/Pulumi.*.yaml"),
    *(file for file in ROOT.glob("cli/project/*.yaml") if file.name != "project.yaml"),
]
WAIVER = "{id: network.slow, subject: node/a, reason: known, expiry: 2027-01-31}"


def errors(text):
    """An editor reads a date as text."""
    document = json.loads(json.dumps(YAML(typ="safe", pure=True).load(text), default=str))
    return [error.message for error in Draft7Validator(SCHEMA).iter_errors(document)]


def read(text, folder):
    (folder / "Pulumi.a.yaml").write_text(text)
    return stacks.read(folder / "Pulumi.a.yaml")


def test_it_is_a_schema():
    Draft7Validator.check_schema(SCHEMA)


@pytest.mark.parametrize("file", FILES, ids=lambda file: str(file.relative_to(ROOT)))
def test_every_stack_file_passes(file):
    assert errors(file.read_text()) == []


def test_the_manuals_settings_pass():
    pages = [page.read_text() for page in (*ROOT.glob("docs/*.md"), ROOT / "README.md")]
    blocks = [block for page in pages for block in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)]
    whole = [block for block in blocks if re.search(r"^config:", block, re.MULTILINE)]
    whole += [f"config:\n{re.sub('(?m)^', '  ', block)}" for block in blocks if block.lstrip().startswith("seatrial:")]
    assert whole
    assert [errors(block) for block in whole if errors(block)] == []


@pytest.mark.parametrize(
    "line",
    [
        "seatrial:guard: install",
        "guard: {mode: install, tolerations: [{key: a, operator: Exists}]}",
        "seatrial:gpu: {mode: install, nodeSelector: {gpu: true, cards: 8, pool: a}}",
        "seatrial:operators: {jobset: existing, trainingOperator: {mode: install, mpiJobs: false}}",
        "seatrial:check: {tolerations: ['dedicated=ml:NoSchedule', spot, {key: a, value: b}]}",
        "seatrial:check: {labels: {example.com/cost: 7, team: ''}, annotations: {a: true}}",
        "seatrial:mirror: {files: {secure: AAAB}}",
        "seatrial:mesh: {mode: install, values: {any: [{thing: 1}], key: {secure: AAAB}}}",
        "seatrial:operators: {mpi: {mode: install, args: [--v, 4], resources: {limits: {cpu: 0.5, memory: 1Gi}}}}",
        "seatrial:teams: {vision: {allowFrom: [ingress, {namespace: monitoring, ports: [9100]}]}}",
        "seatrial:floors: {networkGbps: 10}",
        f"seatrial:waivers: [{WAIVER}]",
        "seatrial:guard: none\n  aws:region: eu-west-1",
    ],
)
def test_a_form_that_the_reader_takes_passes(line, tmp_path):
    read(f"config:\n  {line}\n", tmp_path)
    assert errors(f"config:\n  {line}\n") == []


@pytest.mark.parametrize(
    "line",
    [
        "seatrial:gaurd: install",
        "seatrail:guard: install",
        "gaurd: install",
        "seatrial:guard: instal",
        "seatrial:guard: true",
        "seatrial:guard:",
        "seatrial:guard: {nodeSelector: {a: b}}",
        "seatrial:gpu: {mode: install, node_selector: {a: b}}",
        "seatrial:gpu: {mode: install, provider: nvidia}",
        "seatrial:operators: {trainingoperator: install}",
        "seatrial:teams: {vision: {gpu: 8}}",
        "seatrial:teams: {vision: {gpus: '8'}}",
        "seatrial:teams: {vision: {gpus: -1}}",
        "seatrial:teams: {vision: {gpus: }}",
        "seatrial:teams: {vision: {allowFrom: [{namespace: monitoring, port: [9100]}]}}",
        "seatrial:teams: {Vision: {}}",
        "seatrial:registry: {mode: install, size: 100GB}",
        "seatrial:check: {tolerations: ['a=b:NoSchedul']}",
        f"seatrial:waivers: [{WAIVER.replace('slow', 'slw')}]",
        "seatrial:guard: install\nconfigs: {}",
    ],
)
def test_a_typo_that_the_reader_refuses_fails(line, tmp_path):
    with pytest.raises(UsageError):
        read(f"config:\n  {line}\n", tmp_path)
    assert errors(f"config:\n  {line}\n")


def test_sections_and_their_settings_are_described():
    sections = SCHEMA["properties"]["config"]["properties"]
    assert [name for name, section in sections.items() if not section.get("description")] == []
    assert "quota" in SCHEMA["definitions"]["Team"]["properties"]["gpus"]["description"].lower()
    assert "](" not in "".join(re.findall(r'"description": ".*', json.dumps(SCHEMA, indent=1)))


def test_the_command_renews_it_and_leaves_the_stack_files_alone(tmp_path, monkeypatch, capsys):
    (tmp_path / "stacks").mkdir()
    (tmp_path / "Pulumi.yaml").write_text("name: seatrial\nstackConfigDir: stacks\n")
    (tmp_path / "stacks/Pulumi.old.yaml").write_text("config: {}\n")
    (tmp_path / FILE).write_text("{}")
    monkeypatch.chdir(tmp_path / "stacks")
    schema()
    assert json.loads((tmp_path / FILE).read_text()) == SCHEMA
    assert f"# yaml-language-server: $schema=../{FILE}" in capsys.readouterr().err
    assert (tmp_path / "stacks/Pulumi.old.yaml").read_text() == "config: {}\n"
