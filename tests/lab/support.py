"""Drives the tests' lab through the commands that a user has."""

import json
import shutil
import time
from contextlib import contextmanager

from ruamel.yaml import YAML

from tests.support import ROOT, run, seatrial


def check(*arguments, expect=0, **options):
    kubeconfig = seatrial("lab", "kubeconfig").stdout.strip()
    done = seatrial("check", "--kubeconfig", kubeconfig, "--format", "json", *arguments, expect=expect, **options)
    return json.loads(done.stdout)


def statuses(report):
    return {each["id"]: each["status"] for each in report["checks"]}


def causes(report):
    return [(finding["id"], finding["subject"]) for finding in report["findings"]]


def kubectl(*arguments, **options):
    return seatrial("lab", "kubectl", *arguments, **options).stdout


def get(*arguments):
    return json.loads(kubectl("get", *arguments, "-o", "json"))


def in_lab_shell(script, **options):
    return run("bash", "-c", f'eval "$({ROOT}/.venv/bin/seatrial lab env)" && {script}', **options)


@contextmanager
def broken(fault, *arguments):
    seatrial("lab", "break", fault, *arguments)
    try:
        yield
    finally:
        seatrial("lab", "heal")


def project_with(folder, **changes):
    """A copy of the Pulumi project, with sections of the lab's stack replaced."""
    (folder / "stacks").mkdir(parents=True, exist_ok=True)
    for name in ("Pulumi.yaml", "__main__.py"):
        shutil.copy(ROOT / name, folder)
    stack = YAML(typ="safe").load(ROOT / "stacks/Pulumi.lab.yaml")
    stack["config"] |= {f"seatrial:{key}": value for key, value in changes.items()}
    YAML(typ="safe").dump(stack, folder / "stacks/Pulumi.lab.yaml")
    return folder


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"not so after {seconds} s"
        time.sleep(0.3)
    return result


def probe_leftovers():
    listed = kubectl("get", "pods,services,configmaps,jobs,pytorchjobs", "-A", "-o", "name")
    return [name for name in listed.split() if "/seatrial-" in name and name != "configmap/seatrial-facts"]
