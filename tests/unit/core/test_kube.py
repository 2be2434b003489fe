import gzip
import json
import time
from email.utils import formatdate

import pytest

from seatrial.kube import NETWORK_POLICIES, NODES, Absent, Forbidden, Kube, Refused, Resource, Unreachable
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


@pytest.mark.parametrize("ahead", [-3600, 0, 120])
def test_the_time_is_the_servers(kube, server, ahead):
    dates = [formatdate(time.time() + ahead - delay, usegmt=True) for delay in (40, 0, 50)]
    server.answers += [(200, node("a"), {"Date": date}) for date in dates]
    for _ in dates:
        kube.get(NODES, "a")
    assert kube.now() - time.time() == pytest.approx(ahead, abs=20)


@pytest.mark.parametrize("headers", [{}, {"Date": "soon"}, {"Date": f"1 Jan {10**20} 00:00:00 GMT"}])
def test_the_time_is_ours_where_the_server_tells_none(kube, server, headers):
    server.answers += [(200, node("a"), headers)]
    kube.get(NODES, "a")
    assert time.time() <= kube.now() <= time.time()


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
    ("answer", "said"),
    [((200, b"<html>"), "not a Kubernetes API"), ((401, {}), "does not accept the kubeconfig.*log in again")],
)
def test_the_wrong_server_or_credentials_are_named(kube, server, answer, said):
    server.answers += [answer] * 2
    with pytest.raises(Unreachable, match=said):
        kube.version()


@pytest.mark.parametrize(
    "answer",
    [
        (503, {"message": "the server is currently unable to handle the request"}),
        (504, {"message": "Timeout: request did not complete within requested timeout"}),
        (500, {"message": "etcdserver: leader changed"}),
        (502, b"<html>Bad Gateway</html>"),
        (200, b'{"cut": ', {"Content-Length": 99}),
    ],
)
def test_trouble_on_the_way_is_tried_again_and_is_never_a_refusal(kube, server, answer):
    server.answers += [answer, (200, node("a")), answer, answer, answer, answer]
    assert kube.get(NODES, "a") == node("a")
    with pytest.raises(Unreachable):
        kube.get(NODES, "a")
    with pytest.raises(Unreachable):
        kube.create({**NODES.header, **node("a")})  # once only: it may have been made
    assert len(server.requests) == 6


@pytest.mark.parametrize(
    "answer",
    [
        (409, {"message": 'Operation cannot be fulfilled on resourcequotas "team": the object has been modified'}),
        (500, {"message": "Internal error occurred: resource quota evaluation timed out"}),
    ],
)
def test_a_create_that_loses_a_race_for_its_quota_is_sent_again(kube, server, answer):
    server.answers += [answer, answer, (201, node("a")), (409, {"message": 'nodes "a" already exists'})]
    assert kube.create({**NODES.header, **node("a")}) == node("a")
    with pytest.raises(Refused, match="already exists"):
        kube.create({**NODES.header, **node("a")})


def test_a_webhooks_answer_is_a_refusal_whatever_its_code(kube, server):
    server.answers.append((503, {"message": 'admission webhook "x" denied the request'}))
    with pytest.raises(Refused, match="denied"):
        kube.create({**NODES.header, **node("a")})


def test_throttling_that_outlasts_the_deadline_is_no_refusal(kube, server):
    server.answers.append((429, b"Too many requests", {"Retry-After": "600"}))
    with pytest.raises(Unreachable, match="busy"):
        kube.create({**NODES.header, **node("a")})


def test_an_answer_that_trickles_has_a_deadline(kube, server):
    def trickle():
        for _ in range(600):
            time.sleep(0.05)
            yield b"x"

    server.answers.append((200, trickle(), {"Content-Length": 600}))
    with pytest.raises(Unreachable, match="timed out"):
        kube.logs("pod", "team", "main", seconds=0.3)


def test_a_watch_that_lags_is_not_believed(kube, server):
    def late():
        time.sleep(0.4)
        yield b"\n"

    server.answers += [page("a"), (200, late(), {"Content-Length": 1}), page("b")]
    assert kube.wait(NODES, None, lambda nodes: False, 0.2) == [node("b")]


def test_an_answer_may_be_compressed(kube, server):
    server.answers.append((200, gzip.compress(json.dumps(node("a")).encode()), {"Content-Encoding": "gzip"}))
    assert kube.get(NODES, "a") == node("a")
    assert server.requests[0].headers["Accept-Encoding"] == "gzip"


def test_the_plural_of_an_unknown_kind_comes_from_discovery(kube, server):
    served = {"resources": [{"name": "mice/status", "kind": "Mouse"}, {"name": "mice", "kind": "Mouse"}]}
    server.answers += [(200, served), (200, served)]
    assert kube.resource("example.com/v1", "Mouse") == Resource("example.com/v1", "Mouse", "mice")
    with pytest.raises(Absent, match="serves no Cat"):
        kube.resource("example.com/v1", "Cat")


def test_a_known_kind_needs_no_request(kube, server):
    assert kube.resource("v1", "Node") == NODES
    assert kube.resource("kubeflow.org/v2beta1", "MPIJob").plural == "mpijobs"
    assert not server.requests


def test_paths():
    assert NETWORK_POLICIES.path("a") == ("/apis/networking.k8s.io/v1/namespaces/a/networkpolicies")
    assert NODES.path(name="../secrets") == "/api/v1/nodes/..%2Fsecrets"
