"""A real job's secrets, as the kubelet and the API server repeat them."""

import json
import stat

import pytest

from seatrial.lab.state import Lab
from tests.lab.stuck import PLAIN, job, submitted, why
from tests.support import seatrial

SECRETS = IN_VARIABLE, IN_FLAG, IN_COPY, IN_HEADER = ("sunshine-hill", "Zq81nB7xw4Lk", "kapp7copy7", "probe7header7")
SCRIPT = 'echo "python cannot reach $MASTER_ADDR:29500 with $FOO and $2" | tee /dev/termination-log; exit 3'


@pytest.mark.slow(area="safety")
def test_a_jobs_secrets_are_in_no_report_or_bundle(tmp_path):
    variables = [{"name": "FOO", "value": IN_VARIABLE}, {"name": "MASTER_ADDR", "value": "leaky-worker-0"}]
    probe = {"httpGet": {"port": 8080, "httpHeaders": [{"name": "X-Who", "value": IN_HEADER}]}}
    command = ["sh", "-c", SCRIPT, "sh", "--who", IN_FLAG]
    body = job("leaky", command, container={"env": variables, "readinessProbe": probe})
    body["metadata"]["annotations"] = {"kapp.k14s.io/original": json.dumps({"note": IN_COPY})}
    on_lab, saved = ("--kubeconfig", Lab().kubeconfig), tmp_path / "bundle.json"

    def output_of(*arguments):
        done = seatrial(*arguments, *on_lab, expect=1)
        return done.stdout + done.stderr

    with submitted(body):
        why(body, "job.rank-failed")
        outputs = [output_of("why", "leaky", "-n", PLAIN), output_of("why", "-A", "--format=json", "--bundle", saved)]
    outputs.append(saved.read_text())
    assert all("python cannot reach leaky-worker-0:29500 with *** and ***" in each for each in outputs)
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600

    # The API server refuses a pod with such a name, and quotes it.
    variables.append({"name": f"BAR={IN_VARIABLE}", "value": "1"})
    (file := tmp_path / "job.json").write_text(json.dumps(body))
    outputs += [output_of("why", "-f", file), output_of("lint", file, "--format=html")]
    assert "BAR=***" in outputs[-2]
    assert not [secret for secret in SECRETS if secret in "".join(outputs)]
