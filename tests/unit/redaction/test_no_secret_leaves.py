"""Secrets are planted in a job and in all that a cluster says of it, and no output of any command may hold one."""

import ast
import json
import re
import stat
import subprocess
from random import Random
from xml.etree import ElementTree

import pytest
import typer
import yaml

import seatrial as product
from seatrial.checks.redaction import gate
from seatrial.checks.replay import replay
from seatrial.cli import check, lint, reports, why
from seatrial.cli.options import Format
from tests.support import ROOT, SEATRIAL, seatrial, write_kubeconfig
from tests.unit import job_cluster
from tests.unit.jobs import any_kind
from tests.unit.leaky_cluster import IMAGE, MASTER, NAME, NAMESPACE, Planted, serving

pytestmark = pytest.mark.heavy

SEEDS = range(len(Format))
READING = ["cluster.nodes", "mesh.jobs"]


@pytest.fixture(autouse=True)
def as_in_a_new_process():
    gate.forget()
    yield
    gate.forget()


@pytest.fixture(params=SEEDS)
def planted(request):
    planted = Planted(Random(request.param))
    planted.format = list(Format)[request.param]
    return planted


@pytest.fixture
def kubeconfig(planted, tmp_path):
    with serving(planted) as server:
        yield write_kubeconfig(tmp_path / "kubeconfig", server)


def in_every_format(report):
    rendered = {format: reports.render(report, format) for format in reports.FORMATS}
    assert json.loads(rendered["json"]) == report.to_json()
    assert ElementTree.fromstring(rendered["junit"]).tag == "testsuites"
    return "\n".join([repr(report), *rendered.values()])


def printed(command, capsys, *arguments, **options):
    gate.forget()
    with pytest.raises(typer.Exit):
        command(*arguments, **options)
    return "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ("job", "job.rank-failed"),
        ("all", "job.pods-refused"),
        ("file", "job.refused"),
        ("check", "cluster.node-not-ready"),
    ],
)
def test_no_report_or_bundle_holds_a_secret(asked, cause, planted, kubeconfig, tmp_path, capsys):
    (file := tmp_path / "job.json").write_text(json.dumps(planted.job))
    saved = tmp_path / "bundle.json"
    function, command, options = {
        "job": (product.why, why.why, {"job": NAME, "namespace": NAMESPACE}),
        "all": (product.why, why.why, {"all_namespaces": True}),
        "file": (product.why, why.why, {"file": str(file)}),
        "check": (product.check, check.check, {"only": READING, "namespace": NAMESPACE, "read_only": True}),
    }[asked]
    report = function(kubeconfig=kubeconfig, **options)
    output = in_every_format(report)
    options = {"everywhere": True} if asked == "all" else options
    output += printed(command, capsys, kubeconfig=kubeconfig, bundle=saved, output=planted.format, **options)
    assert not planted.found_in(output + saved.read_text())
    assert "***" in output
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    gate.forget()
    for each in (report, replay(saved)):
        assert cause in [finding.id for finding in each.findings]


def test_what_a_diagnosis_needs_stays_readable(kubeconfig, tmp_path, capsys):
    saved = tmp_path / "bundle.json"
    output = printed(why.why, capsys, NAME, namespace=NAMESPACE, kubeconfig=kubeconfig, bundle=saved)
    assert f"python: rank 0 cannot reach {MASTER}:29500 for /data/imagenet; got " in output
    assert f"pytorchjob/{NAME} in {NAMESPACE} has failed" in output
    assert IMAGE in saved.read_text()


@pytest.mark.parametrize("everywhere", [False, True])
def test_a_variable_that_a_webhook_added_to_a_pod_is_masked(everywhere, tmp_path):
    with job_cluster.serving(tmp_path) as cluster:
        cluster.start(["ValueError: sunshine was refused"], has_ended=True)
        cluster.job["status"] = {"conditions": [{"type": "Failed", "status": "True"}]}
        (pod,) = cluster.lists["/api/v1/pods"]
        pod["spec"]["containers"] = [cluster.container | {"env": [{"name": "FOO", "value": "sunshine"}]}]
        pod["status"]["phase"] = "Failed"
        pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] = 1
        output = in_every_format(cluster.why(all_namespaces=everywhere))
    assert "*** was refused" in output
    assert "sunshine" not in output


def crashed_with(cluster, secrets):
    """Every pod of the cluster fails with these in its log, and the first across the place where a line is cut."""
    lines = ["." * 385 + secrets[0], *any_kind.CRASH[:-1], *(f"got {each}" for each in secrets), "ValueError: bad"]
    cluster.logs = dict.fromkeys(cluster.logs, job_cluster.stamped(lines))


def all_output(cluster, target, capsys, tmp_path):
    saved = tmp_path / "bundle.json"
    where = {"job": target, "namespace": job_cluster.NAMESPACE} if target else {"everywhere": True}
    output = in_every_format(cluster.why(target, all_namespaces=not target))
    return output + printed(why.why, capsys, kubeconfig=cluster.kubeconfig, bundle=saved, **where) + saved.read_text()


KINDS = ["stateful_set", "bare_pod", "deployment", "custom_resource", "ray_cluster", "ray_job", "volcano_job"]


@pytest.mark.parametrize("kind", [*KINDS, "leader_worker_set", "app_wrapper"])
def test_no_kind_gives_a_secret_away(kind, tmp_path, capsys, monkeypatch):
    planted = Planted(Random(kind))
    (role,) = planted.job["spec"]["pytorchReplicaSpecs"].values()
    role["template"]["spec"]["containers"][0]["name"] = "main"
    monkeypatch.setattr(any_kind, "template", lambda *_, **__: role["template"])
    with job_cluster.serving(tmp_path) as cluster:
        any_kind.add_event(cluster, getattr(any_kind, kind)(cluster, any_kind.CRASH), planted.quoted(6))
        for pod in cluster.lists["/api/v1/pods"]:
            pod["metadata"] |= role["template"]["metadata"]
        crashed_with(cluster, planted.own)
        output = all_output(cluster, "tune", capsys, tmp_path)
    assert "got ***" in output
    assert not planted.found_in(output)


@pytest.mark.parametrize("kind", ["ray_job", "volcano_job"])
def test_the_settings_of_a_job_with_no_pod_are_masked(kind, tmp_path, capsys):
    planted = Planted(Random(kind))
    planted.own = [f"{planted.word('abcdefgh')} {planted.word('abcdefgh')}"]
    with job_cluster.serving(tmp_path) as cluster:
        if kind == "ray_job":
            spec = {"runtimeEnvYAML": f"env_vars:\n  FOO: {planted.own[0]}\n"}
            spec["entrypoint"] = f"python train.py --x {planted.secret(plain=True)}"
            spec["rayClusterSpec"] = any_kind.ray_spec()
            spec["rayClusterSpec"]["headGroupSpec"]["rayStartParams"] = {"redis-username": planted.secret()}
            job = any_kind.ray_job(cluster, spec=spec)
        else:
            job = any_kind.volcano_job(cluster)
            job["spec"]["plugins"]["ssh"] = [f"--ssh-private-key={planted.own[0]}"]
        any_kind.add_event(cluster, job, f"Error creating: got {' and '.join(planted.own)}")
        output = all_output(cluster, "tune", capsys, tmp_path)
    assert "got ***" in output
    assert not planted.found_in(output)


CODE = {"configMap": {"name": "code"}}


@pytest.mark.parametrize(
    ("target", "volume", "others"),
    [
        ("tune", CODE, 0),
        (None, CODE, 0),
        ("tune", {"projected": {"sources": [CODE]}}, 0),
        pytest.param(None, CODE, 401, marks=pytest.mark.heavy),
    ],
)
def test_what_a_job_takes_from_config_maps_is_masked(target, volume, others, tmp_path, capsys):
    planted = Planted(Random(target or ""))
    planted.own = []
    source = 'key = os.environ["LICENCE"]'
    code = f'{source}\nlog_in("{planted.token()}")\ndb = {{"password": "{planted.secret(plain=True)}"}}'
    data = {
        "all": {"FOO": planted.secret()},
        "one": {"bar": planted.secret()},
        "code": {"run.sh": f"python /code/train.py --x {planted.secret(plain=True)}", "train.py": code},
    }
    variable = {"name": "BAR", "valueFrom": {"configMapKeyRef": {"name": "one", "key": "bar"}}}
    template = any_kind.template(env=[variable], envFrom=[{"configMapRef": {"name": "all"}}])
    template["spec"]["volumes"] = [{"name": "code", **volume}]
    template["spec"]["volumes"] += [{"name": f"a{n}", "configMap": {"name": f"a{n}"}} for n in range(others)]
    with job_cluster.serving(tmp_path) as cluster:
        for name, values in data.items():
            any_kind.add(cluster, "v1 ConfigMap", name, {})["data"] = values
        any_kind.stateful_set(cluster, any_kind.CRASH, made_from=template)
        crashed_with(cluster, [*planted.own, source])
        output = all_output(cluster, target, capsys, tmp_path)
    assert json.dumps(source)[1:-1] in output
    assert not planted.found_in(output)


def malformed(planted):
    """The job's file with one mistake each, and a secret at the place of the mistake."""
    text = yaml.safe_dump(planted.job, width=1000)

    def with_field(field, value):
        job = json.loads(json.dumps(planted.job))
        job["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]["containers"][0][field] = value
        return yaml.safe_dump(job, width=1000)

    def secret():
        return planted.secret(plain=True)

    number = f"9{planted.word('0123456789')[:14]}"
    planted.own.append(number)
    yield with_field("env", {"HF_TOKEN": secret()})
    yield with_field("env", [f"FOO={secret()}"])
    yield with_field("env", [{"FOO": secret()}])
    yield with_field("env", [{f"FOO={secret()}": None}])
    yield with_field("env", [{"name": "FOO", "value": int(number)}])
    yield with_field("env", [{"name": "FOO", "value": [secret()]}])
    yield with_field("environment", [{"name": "FOO", "value": secret()}])
    yield with_field("command", f"python train.py --x {secret()}")
    yield with_field("args", ["--pin", int(number), {"--header X-Key": secret()}])
    for line in ("*{}", "!{} x", '"{}', "{}: a: b", "@{}", "[{}", "{{{{ {} }}}}", '"\\q{}"'):
        yield text.replace("value: training", f"value: {line.format(f'x{planted.hidden()}')}")
    worker = {"replicas": 1, "command": f"python3 train.py --x {secret()}", "image": IMAGE}
    service = {"platform": "kubeflow", "worker": worker, "reuseMode": True, "password": secret()}
    yield yaml.safe_dump({"trainingService": service})


def test_lint_quotes_no_secret_of_a_file(planted, kubeconfig, tmp_path, capsys):
    (folder := tmp_path / "jobs").mkdir()
    (folder / "sound.json").write_text(json.dumps(planted.job))
    for index, text in enumerate(malformed(planted)):
        (folder / f"{index}.yaml").write_text(text)
    report = product.lint(folder, kubeconfig=kubeconfig)
    assert {"file.unreadable", "job.wrong-type", "job.refused"} <= {finding.id for finding in report.findings}
    output = in_every_format(report) + printed(lint.lint, capsys, [str(folder)], offline=True, output=planted.format)
    for file in planted.random.sample(sorted(folder.iterdir()), 6):
        gate.forget()
        try:
            output += in_every_format(product.why(file=file, kubeconfig=kubeconfig))
        except product.SeatrialError as error:
            output += str(error)
    assert not planted.found_in(output)


@pytest.mark.parametrize("arguments", [["why", "--format"], ["why", "--from"], ["lint"], ["explain"]])
def test_an_error_passes_the_gate_whoever_writes_it(arguments):
    token = f"hf_{'aB3' * 12}"
    said = seatrial(*arguments, token, expect=2).stderr
    assert "***" in said
    assert token not in said


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        ("check --from tests/stored/1/broken.bundle.json >&-", 1, ""),
        ("check --from absent 2>&-", 2, ""),
        ("--help >&- 2>&- <&-", 0, ""),
        ("explain >/dev/full", 3, "seatrial: cannot write the output: No space left on device\n"),
    ],
)
def test_a_stream_that_is_closed_or_full_gives_no_traceback(arguments, code, said):
    done = subprocess.run(["sh", "-c", f'"$0" {arguments}', SEATRIAL], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (code, said)


# What may write by itself, and why.
AROUND_THE_GATE = {
    "cli/terminal.py": "the gate",
    "cli/progress.py": "draws on the masked stderr",
    "cli/ci.py": "hands stderr to kind",
    "cli/kubeconfig.py": "makes the file on stdout private",
    "cli/pytest_plugin/jobs.py": "prints, for pytest, what `printable` has masked",
    "cli/reports/text.py": "captures what Rich would print",
    "core/admission.py": "runs in the cluster",
    "components/registry_start.py": "runs in the cluster",
    "checks/probe/": "runs in the cluster",
    "checks/ranks/inspector/": "runs in the cluster",
    "lab/inside/": "runs in the lab",
    "lab/mesh/": "runs in the lab",
    "lab/language_host.py": "talks to Pulumi",
    "lab/build/steps.py": "writes a build's log",
}
VERBATIM = {
    *("cli/terminal.py", "cli/lab.py", "cli/rbac.py"),
    *("cli/reports/__init__.py", "cli/reports/text.py", "cli/diff.py", "cli/watch.py"),  # masked field by field
    *("cli/alerts.py", "cli/schema.py"),  # they print only our own text
    "cli/kubeconfig.py",  # its purpose is to print a new login
}
WRITERS = re.compile(r"p?print|(\w+\.)+(s?echo|print)|Console|sys\.(__)?std(out|err)(__)?|os\.write")


def test_nothing_writes_around_the_gate():
    found = []
    for file in (
        each for part in ("core", "checks", "components", "cli", "lab") for each in (ROOT / part).rglob("*.py")
    ):
        path = str(file.relative_to(ROOT))
        nodes = [node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Name | ast.Attribute)]
        for name in set(map(ast.unparse, nodes)):
            writes = WRITERS.fullmatch(name) and not path.startswith(tuple(AROUND_THE_GATE))
            if writes or (name.endswith(("show_verbatim", "show_report")) and path not in VERBATIM):
                found.append(f"{path}: {name}")
    assert not found
