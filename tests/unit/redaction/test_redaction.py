"""What the gate masks, and what it leaves."""

import base64
import json
import re
import time
from dataclasses import replace

import pytest

from seatrial import workloads
from seatrial.checks.engine import bundle
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.jobs.diagnosis import diagnose
from seatrial.checks.redaction.gate import forget, learn, masked, masked_report, redacted
from seatrial.checks.replay import replay
from seatrial.checks.report.results import Finding, Report
from seatrial.cli import terminal
from tests.support import ROOT

STUCK = sorted((ROOT / "tests/unit/jobs/stuck").glob("*.json"))
KEY = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYzz9x8w7vKEY"


@pytest.fixture(autouse=True)
def as_in_a_new_process():
    forget()
    yield
    forget()


def variable(value, name="FOO"):
    return {"env": [{"name": name, "value": value}]}


def script(text):
    return {"command": ["bash", "-ec", text]}


@pytest.mark.parametrize(
    "line",
    [
        "train.py --hf_token {} --epochs 3",
        "train.py --db_password {}",
        "['train.py', '--db_password', '{}']",
        "+ wandb login {}",
        "wandb login --relogin {}",
        "wandb_key: {}",
        "DB_PASS={}",
        "MYSQL_PWD={}",
        "curl -u a:{} https://data.invalid",
        "docker login -u robot -p {} registry.invalid",
        "s3://ID:SE/{}@bucket/key",
        '[{{"name":"HF_TOKEN","value":"{}"}}]',
        "EnvVar{{Name:DB_PASSWORD,Value:{},ValueFrom:nil}}",
    ],
)
@pytest.mark.parametrize("secret", ["xq", "hunter2", "0123456789abcdef" * 2])
def test_a_secret_that_we_cannot_read_is_known_by_what_stands_before_it(line, secret):
    assert secret not in masked(line.format(secret))


@pytest.mark.parametrize(
    ("container", "secret"),
    [
        (variable("hunter2"), "hunter2"),
        (variable("sunshine"), "sunshine"),
        (variable("not-a-real-secret"), "not-a-real-secret"),
        (variable("correct horse battery"), "correct horse battery"),
        (variable(48151623), "48151623"),
        (variable("4815", "DB_PIN"), "4815"),
        *((variable(word, "DB_PASSWORD"), word) for word in ("password", "admin", "secret", "default")),
        (variable(f"/{KEY}"), KEY),
        (variable("line one\nsecond4line"), "second4line"),
        (variable('{"db": {"login": "sunshine"}}'), "sunshine"),
        (variable("--retries 3 --who sunshine"), "sunshine"),
        (variable("postgres://app:sun%2Fshine@db:5432/x"), "sun/shine"),
        (variable("https://hooks.invalid/T0/a8Bc3dE9fG1h"), "a8Bc3dE9fG1h"),
        (variable(base64.b64encode(b"robot:sunshine").decode()), "sunshine"),
        ({"env": {"FOO": "sunshine"}}, "sunshine"),
        ({"env": ["FOO=sunshine"]}, "sunshine"),
        ({"args": ["--who", "sunshine"]}, "sunshine"),
        ({"args": ["--who", "-a8Bc3dE9fG1h"]}, "a8Bc3dE9fG1h"),
        ({"args": ["--who=sun shine"]}, "sun shine"),
        ({"args": ["model.who=sunshine"]}, "sunshine"),
        ({"command": ["mysql", "-pa8Bc3dE9fG1h"]}, "a8Bc3dE9fG1h"),
        (script("FOO=sunshine python train.py"), "sunshine"),
        (script("export FOO='sun shine'; python train.py"), "sun shine"),
        (script("python train.py \\\n  --who \\\n  sunshine"), "sunshine"),
        (script("wandb login sunshine&&python train.py"), "sunshine"),
        (script("curl -u a:sunshine x"), "sunshine"),
        (script('curl -H "X-Api-Key: sunshine" x'), "sunshine"),
        (script("echo hunter2hunter | docker login --password-stdin"), "hunter2hunter"),
        (script("mpirun sh -c 'python train.py --who sunshine'"), "sunshine"),
        (variable("bob:sunshine@tcp(db:3306)/runs"), "sunshine"),
        (variable("Server=db;Uid=sa;Pwd={sun;shine};"), "sun;shine"),
        (script("mc alias set s3 http://minio:9000 admin sun-shine; python train.py"), "sun-shine"),
        (script("aws configure set aws_secret_access_key sunshine"), "sunshine"),
        (script("echo sunshine | docker login --password-stdin"), "sunshine"),
        (script("cat > .netrc <<EOF\nmachine a password sunshine\nEOF"), "sunshine"),
        (script("fetch ${WHO:-sunshine}"), "sunshine"),
        ({"command": ["python", "-c", "connect('bob', 'Sunsh1ne!')"]}, "Sunsh1ne!"),
        ({"command": ["python", "-c", "login(token='sunshine')"]}, "sunshine"),
    ],
)
def test_a_jobs_value_is_masked_where_it_recurs(container, secret):
    assert masked(f"error: {secret} was refused") == f"error: {secret} was refused"
    learn(container)
    assert masked(f"error: {secret} was refused") == "error: *** was refused"


def from_a_secret(*names):
    return {"env": [{"name": name, "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}} for name in names]}


@pytest.mark.parametrize(
    "line",
    [
        "+ export LIC={}",
        "LIC: {}",
        "environ({{'RANK': '0', 'LIC': '{}'}})",
        "error: unrecognized arguments: --site-code={}",
        "+ python train.py --site-code {} --epochs 3",
        "Command '['train.py', '--site-code', '{}']' failed",
        "Namespace(epochs=3, site_code='{}')",
        "overrides: ['db.who={}']",
    ],
)
def test_a_value_from_a_secret_is_known_by_its_variable_or_flag(line):
    line = line.format("sunshine")
    assert masked(line) == line
    learn({"containers": [from_a_secret("LIC") | script('python train.py --site-code "$LIC" db.who=${LIC}')]})
    assert "sunshine" not in masked(line)


def test_an_address_or_a_port_from_a_secret_stays_readable():
    learn(from_a_secret("DB_HOST", "DB_PORT", "DATA"))
    line = "DB_HOST=postgres-0 DB_PORT=5432 DATA=/mnt/sets; no data: unexpected end, and OTHER=sunshine"
    assert masked(line) == line


def test_a_value_is_masked_when_it_is_cut_short_or_inside_base64():
    learn(variable(KEY))
    assert masked(f"{KEY[:15]}... and ...{KEY[-12:]}") == "***... and ...***"
    for user in ("a", "ab", "abc"):
        assert len(masked(base64.b64encode(f"{user}:{KEY}".encode()).decode())) < 16


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("RANK", "12"),
        ("MASTER_PORT", "29500"),
        ("MASTER_ADDR", "bert-master-0"),
        ("PEER", "10.244.1.17:29500"),
        ("PEER", "store.vision.svc.cluster.local"),
        ("PEER", "https://data.invalid:8443/sets/imagenet"),
        ("DATA", "/mnt/data/ImageNet-1k"),
        ("OUTPUT_DIR", "checkpoints"),
        ("MODEL", "meta-llama/Llama-3.1-8B"),
        ("TOKEN_FILE", "/var/run/secrets/token"),
        ("NCCL_SOCKET_IFNAME", "enp3s0f1"),
        ("CUDA_VISIBLE_DEVICES", "0,1,2,3"),
        ("STEPS", "100000"),
        ("RATE", "0.0003"),
        ("RUN", "sweep-17"),
        ("PEER", "sweep-17-worker-3"),
        ("SECRET_NAME", "sweep-17"),
        ("PROGRAM", "python"),
        ("METRIC", "train_loss"),
        ("ON_ERROR", "connection refused"),
        ("LABEL", "unknown"),
        ("CHECK", "certificate"),
    ],
)
def test_what_a_diagnosis_needs_is_not_masked(name, value):
    learn({"metadata": {"name": "sweep-17"}, **variable(value, name), "args": [f"--{name.lower()}", value]})
    assert masked(f"cannot use {value} here") == f"cannot use {value} here"


def test_what_kubernetes_notes_on_a_pod_is_not_masked():
    note = "LimitRanger plugin set: memory limit for container pytorch"
    learn({"metadata": {"annotations": {"kubernetes.io/limit-ranger": note}}})
    assert masked(note) == note


def test_a_password_that_is_a_common_word_garbles_no_name_and_no_command():
    for word in ("password", "secret", "default", "platform"):
        learn(variable(word, "DB_PASSWORD"))
    assert masked("default-scheduler: password=abc --secret xyz") == "default-scheduler: password=*** --secret ***"
    finding = Finding("a.secret", "error", "certain", "platform", "cluster", "x", (), "Run it.", "kubectl get secret")
    report = Report("fail", False, (), (), (finding,))
    assert masked_report(report) == report


@pytest.mark.parametrize("term", ["foreground", "dry-run=server", "ignore-not-found", "topologyKey", "v2beta1"])
def test_an_instruction_keeps_its_terms_and_loses_a_secret(term):
    learn(variable(term) | {"args": ["--who", "hunter2", "--what", KEY]})
    text = f"{term} hunter2 {KEY}"
    finding = Finding("a.b", "error", "certain", "job", "cluster", "x", (), text, text)
    (kept,) = masked_report(Report("fail", False, (), (), (replace(finding, snippet=text),))).findings
    assert {kept.fix, kept.fix_command, kept.snippet} == {f"{term} *** ***"}


def test_programs_modules_and_longer_numbers_are_not_masked():
    learn(script("pip install -q transformers && deepspeed2 -m vision.train2 --seed 123456 train_v2.py"))
    line = "deepspeed2: no module transformers in vision.train2, train_v2.py: loss 0.123456"
    assert masked(line) == line


@pytest.mark.parametrize(
    "line",
    [
        "step 3 loss 0.5 ms/token=12.5 tokens=4096 pass=2",
        "git+https://git.invalid/vision/trainer.git@main",
        "https://registry.invalid:5000/@scope/name",
        "wandb: Use `wandb login --relogin` to force a new login",
        "python -u train.py",
    ],
)
def test_a_line_with_no_secret_is_left_alone(line):
    assert masked(line) == line


@pytest.mark.parametrize("name", ["team-token", "token", "db-password"])
def test_a_namespace_with_such_a_name_is_not_masked(name):
    seen = {"namespaces": [name], "incomplete": {name: "no job is admitted"}, "said": f"in {name}: pod/worker-0 waits"}
    assert redacted(seen) == seen
    assert masked(f"{name}: a8Bc3dE9fG1h") == f"{name}: ***"


def test_a_printed_command_stays_as_it_was_written():
    command = 'kubectl create secret generic x --from-literal=password="$PASSWORD" && kubectl taint node a key=value:x'
    finding = Finding("a.b", "error", "certain", "job", "cluster", "x", ("password=abc",), "Run it.", command)
    report = Report("fail", False, (), (), (finding,))
    assert masked_report(report).findings == (replace(finding, evidence=("password=***",)),)


def test_progress_and_a_tools_output_are_masked(capsys):
    learn(variable("sunshine"))
    terminal.say("got sunshine")
    terminal.show("  + Secret registry  DB_PASS=abc")
    assert capsys.readouterr() == ("  + Secret registry  DB_PASS=***\n", "got ***\n")


def test_an_object_keeps_only_allowed_fields_wherever_it_stands():
    labels = {"owner": "x", "pool": "a100", workloads.PYTORCH.job_label: "a"}
    container = {"name": "a", "workingDir": "x", "image": {"x": "x"}, "readinessProbe": {"httpGet": {"path": "x"}}}
    pod = {
        "metadata": {"name": "a", "labels": labels, "annotations": {"x": "x", "sidecar.istio.io/inject": "false"}},
        "spec": {"containers": [container], "nodeSelector": {"pool": "a100"}, "new": {"name": "x"}},
        "status": {"phase": "Running", "new": "x"},
    }
    kept = json.dumps(redacted({"a new key": [pod]}))
    assert '"x"' not in kept
    assert all(
        each in kept
        for each in ('"Running"', '"false"', f'"labels": {{"pool": "a100", "{workloads.PYTORCH.job_label}"')
    )


@pytest.mark.parametrize("file", STUCK, ids=lambda file: file.stem)
def test_masking_changes_no_diagnosis(file, tmp_path):
    """Even of a job that has every word of its logs and events as the value of a variable."""

    def essence(report):
        findings = [(each.id, each.subject, each.confidence, each.fix_command) for each in report.findings]
        return report.verdict, findings, [job.state for job in report.jobs]

    snapshot = Snapshot.from_json(json.loads(file.read_text())["snapshot"])
    before = essence(diagnose(snapshot))
    said = re.findall(r'"message": "(.*?)"[,}]|\[[\d.]+, "(.*?)"\]', file.read_text())
    learn({"env": re.findall(r"[\w./-]+", " ".join(map("".join, said)))})
    bundle.save(snapshot, tmp_path / "bundle.json")
    assert essence(replay(tmp_path / "bundle.json")) == before


@pytest.mark.parametrize(
    "piece", ["a=", "'", '"\\', "://a:", "--a ", "a,", "login ", "{a:", "a.", "-u ", "1", "a1B", "a/"]
)
def test_a_long_value_is_read_and_masked_in_linear_time(piece):
    text, began = piece * (40_000 // len(piece)), time.process_time()
    learn(variable(text) | script(text))
    learn(from_a_secret("a") | script(text))
    masked(text)
    assert time.process_time() - began < 2


def test_a_value_that_is_a_word_in_a_name_leaves_that_name_whole():
    learn({"env": [{"name": "OWNER", "value": "marigold"}]})
    record = {"kubeconfigs": ["/home/marigold/config"], "name": "marigold-7f3c", "results": {"marigold-7f3c": 1}}
    assert redacted(record | {"log": "as marigold"}) == record | {"log": "as ***"}
