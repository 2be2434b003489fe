"""The zipapp, run as a pod runs it: with nothing but the standard library."""

import json
import socket
import subprocess
import sys

import pytest

from seatrial import zipapps
from seatrial.checks.observers.pods import result_in
from seatrial.checks.probe import proof
from tests.support import run


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    file = tmp_path_factory.mktemp("probe") / "probe.pyz"
    file.write_bytes(zipapps.build("seatrial.checks.probe.main", ["seatrial.checks.probe"]))
    return lambda name, plan: [sys.executable, "-I", "-S", file, name, json.dumps(plan)]


def test_connect_tells_the_right_pod_from_another_and_from_none(command):
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as silent:
        closed.bind(("127.0.0.1", 0))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        targets = [
            {"port": port, "name": "right", "seconds": 30},
            {"port": port, "name": "another", "seconds": 2},
            {"port": closed.getsockname()[1], "name": "right"},
            {"port": closed.getsockname()[1]},
            {"port": silent.getsockname()[1], "name": "right"},
        ]
        plan = {"targets": [{"address": "127.0.0.1", **target} for target in targets], "seconds": 0}
        with subprocess.Popen(command("serve", {"name": "right", "port": port, "address": "127.0.0.1"})) as server:
            try:
                outcomes = result_in(run(*command("connect", plan)).stdout)
            finally:
                server.terminate()
    assert outcomes == ["ok", "wrong answer", "refused", "ok", "timeout"]
    assert server.returncode == 0


def test_resolve_compares_the_address(command):
    targets = [{"name": "localhost", "address": address} for address in ("127.0.0.1", "127.0.0.9")]
    result = result_in(run(*command("resolve", {"targets": targets, "seconds": 0})).stdout)
    assert result["outcomes"] == ["ok", "wrong address"]


def test_without_a_device_the_proof_fails(command):
    env = {"NVIDIA_VISIBLE_DEVICES": "GPU-1", "CUDA_VISIBLE_DEVICES": ""}
    result = result_in(run(*command("gpu", {}), env=env).stdout)
    assert result["visible_devices"] == "GPU-1"
    assert result["proof"]["ok"] is False
    assert result["proof"]["error"]["name"] in ("LIBRARY_NOT_LOADED", "CUDA_ERROR_NO_DEVICE")


def test_the_cpu_side_of_the_proof_gives_what_a_real_card_gave(request):
    (card,) = json.loads((request.path.parent / "proofs/healthy.json").read_text())["gpus"]
    assert (proof.loss(proof.START), proof.loss(proof.train_on_cpu())) == (card["first_loss"], card["last_loss"])
