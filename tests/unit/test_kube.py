import json
import os

import pytest

from seatrial.errors import UsageError
from seatrial.kube import NODES, Forbidden, Kube, Resource, Unreachable
from tests.support import write_kubeconfig


@pytest.fixture
def kube(server, tmp_path):
    return Kube(write_kubeconfig(tmp_path / "config", server.url))


def node(name):
    return {"metadata": {"name": name, "uid": name}}


def page(*names, token=None):
    return 200, {"items": [node(name) for name in names], "metadata": {"resourceVersion": "7", "continue": token}}


def events(*pairs):
    return 200, b"".join(json.dumps({"type": kind, "object": item}).encode() + b"\n" for kind, item in pairs)


def test_lists_are_paged(kube, server):
    server.answers += [page("a", token="next"), page("b")]
    assert kube.items(NODES) == [node("a"), node("b")]
    assert "continue=next" in server.requests[1].path
    assert server.requests[1].headers["Authorization"] == "Bearer secret"


def test_expired_pages_start_again(kube, server):
    server.answers += [page("a", token="next"), (410, {"message": "expired"}), page("a", "b")]
    assert kube.items(NODES) == [node("a"), node("b")]


def test_forbidden_is_not_absent(kube, server):
    server.answers += [(404, {"message": "not found"}), (403, {"message": "no"})]
    assert kube.find(NODES, "a") is None
    with pytest.raises(Forbidden):
        kube.find(NODES, "a")


def test_throttling_is_waited_out(kube, server):
    server.answers += [(429, {}, {"Retry-After": "0"}), (200, node("a"))]
    assert kube.get(NODES, "a") == node("a")


def test_a_watch_follows_changes_and_lists_again_when_it_expires(kube, server):
    server.answers += [
        page("a"),
        events(("ERROR", {"code": 410})),
        page("a", "b"),
        events(("DELETED", node("a")), ("ADDED", node("c"))),
    ]
    assert kube.wait(NODES, None, lambda nodes: node("c") in nodes, 30) == [node("b"), node("c")]
    assert "resourceVersion=7" in server.requests[1].path


def test_a_wait_that_is_out_of_time_gives_what_there_is(kube, server):
    server.answers += [page("a")]
    assert kube.wait(NODES, None, lambda nodes: False, 0) == [node("a")]


@pytest.mark.parametrize(
    ("answer", "said"), [((200, b"<html>"), "not a Kubernetes API"), ((401, {}), "does not accept the kubeconfig")]
)
def test_the_wrong_server_or_credentials_are_named(kube, server, answer, said):
    server.answers.append(answer)
    with pytest.raises(Unreachable, match=said):
        kube.version()


def test_the_first_file_in_kubeconfig_chooses_the_context(tmp_path, monkeypatch):
    files = [write_kubeconfig(tmp_path / name, f"http://127.0.0.1:1/{name}", name=name) for name in ("one", "two")]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, [tmp_path / "absent", *files])))
    assert (Kube().server, Kube(context="two").server) == ("http://127.0.0.1:1/one", "http://127.0.0.1:1/two")
    with pytest.raises(UsageError, match="did you mean two"):
        Kube(context="twoo")


@pytest.mark.parametrize("text", ["", "- a", "{", "clusters: 3", "current-context: x"])
def test_a_malformed_kubeconfig_is_a_usage_error(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(UsageError, match="kubeconfig"):
        Kube(tmp_path / "config")


def test_a_failing_credential_plugin_is_named(tmp_path):
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "sh",
        "args": ["-c", "echo log in >&2; exit 1"],
    }
    with pytest.raises(Unreachable, match="credential plugin failed"):
        Kube(write_kubeconfig(tmp_path / "config", "http://127.0.0.1:1", {"exec": plugin}))


def test_paths():
    assert Resource.of("networking.k8s.io/v1", "NetworkPolicy").path("a") == (
        "/apis/networking.k8s.io/v1/namespaces/a/networkpolicies"
    )
    assert NODES.path(name="../secrets") == "/api/v1/nodes/..%2Fsecrets"
