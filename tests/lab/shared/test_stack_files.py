"""A plain `pulumi` refuses the stack files that our commands refuse."""

import pytest
import yaml

from tests.lab.support import in_lab_shell, project_with


@pytest.mark.slow(area="safety")
def test_plain_pulumi_refuses_what_it_would_misread(tmp_path):
    file = project_with(tmp_path) / "stacks/Pulumi.lab.yaml"
    salt = yaml.safe_load(file.read_text())["encryptionsalt"]  # without it, Pulumi would rewrite the file first
    waiver = "{id: gpu.mising, subject: '*', reason: on order, expiry: 2027-01-31}"
    for config, said in (
        ("seatrial:teams: {team-a: {gpus: }}", "seatrial:teams.team-a.gpus: is blank"),
        ("seatrial:guard: install, platform:teams: {team-a: {}}", "did you mean seatrial:teams"),
        ("seatrial:teams: {team-a: {}}, teams: {team-b: {}}", "seatrial:teams: is given twice"),
        (f"seatrial:waivers: [{waiver}]", "did you mean gpu.missing"),
        ("", "has no settings"),
    ):
        file.write_text(f"encryptionsalt: {salt}\nconfig: {{{config}}}\n")
        done = in_lab_shell("pulumi preview -s lab", cwd=tmp_path, expect=None)
        assert done.returncode != 0
        assert said in done.stdout + done.stderr
