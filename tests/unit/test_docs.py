import re

from pydantic import BaseModel
from ruamel.yaml import YAML

from seatrial import settings
from seatrial.checks.lint.offline import FILE_RULES
from seatrial.checks.rules import INSTALL_RULES, RULES
from seatrial.checks.specs import SPEC_RULES
from seatrial.checks.table import CHECKS
from seatrial.checks.why.rules import JOB_RULES
from seatrial.lab.faults import FAULTS
from tests.support import ROOT


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def test_every_check_finding_and_fault_is_documented():
    rules = (*RULES, *JOB_RULES, *SPEC_RULES, *FILE_RULES)
    assert [rule.id for rule in rules if f"| `{rule.id}` | {rule.explanation} |" not in page("findings")] == []
    described = {id: " ".join(check.observe.__doc__.split()) for id, check in CHECKS.items()}
    assert [id for id, text in described.items() if f"| `{id}` | {text} |" not in page("checking")] == []
    for name, ids in {"installing": [rule.id for rule in INSTALL_RULES], "lab": FAULTS}.items():
        assert [id for id in ids if f"`{id}`" not in page(name)] == []


def test_every_setting_is_documented_and_the_example_is_valid():
    sections = (each for each in vars(settings).values() if isinstance(each, type) and issubclass(each, BaseModel))
    keys = {
        field.alias
        for each in sections
        if each not in (BaseModel, settings.Toleration)
        for field in each.model_fields.values()
    }
    assert [key for key in keys if not re.search(rf"[`.{{]{key}[`.:]", page("installing"))] == []
    example = YAML(typ="safe").load(re.search(r"```yaml\n(.*?)```", page("installing"), re.DOTALL)[1])
    assert settings.Settings.parse(settings.own_values(example["config"])).teams["vision"].gpus == 32


def test_every_link_leads_somewhere():
    for file in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target in re.findall(r"\]\((?!https:|#)([^)#]+)", file.read_text()):
            assert (file.parent / target).exists(), f"{file.name}: {target}"
