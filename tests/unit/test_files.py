"""CRD files: getting them, and trimming them."""

import hashlib

import pytest

from seatrial import catalog
from seatrial.components import downloads
from seatrial.components.crds import without_descriptions
from seatrial.errors import SeatrialError
from tests.support import UPSTREAM, needs_upstream

DATA = b"kind: CustomResourceDefinition\n"
SUM = hashlib.sha256(DATA).hexdigest()


@pytest.fixture
def file(server, tmp_path, monkeypatch):
    monkeypatch.setenv("SEATRIAL_CACHE", str(tmp_path / "cache"))
    return catalog.File("crd.yaml", f"{server.url}/crd.yaml", SUM)


def test_a_download_is_retried_and_then_cached(file, server):
    server.answers += [(503, b""), (200, DATA)]
    assert [downloads.obtain(file, None), downloads.obtain(file, None)] == [DATA, DATA]
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("answer", "said"),
    [((200, b"other"), "checksum"), ((404, b""), "HTTP 404"), ((200, DATA, {"Content-Length": 999}), "cut short")],
)
def test_a_bad_download_is_named_and_not_kept(file, server, tmp_path, answer, said):
    server.answers.append(answer)
    with pytest.raises(SeatrialError, match=said):
        downloads.obtain(file, None)
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("line", [f"{SUM}  crd.yaml\n", f"\ufeff{SUM.upper()} *./crd.yaml\r\n"])
def test_a_mirror_is_held_to_its_own_sums(file, tmp_path, line):
    (tmp_path / "SHA256SUMS").write_text(line)
    (tmp_path / "crd.yaml").write_bytes(DATA)
    assert downloads.obtain(file, str(tmp_path)) == DATA
    (tmp_path / "crd.yaml").write_bytes(b"changed")
    with pytest.raises(SeatrialError, match="checksum"):
        downloads.obtain(file, str(tmp_path))


def test_an_unset_variable_in_the_mirror_is_named(file):
    with pytest.raises(SeatrialError, match="NO_SUCH_VARIABLE is not set"):
        downloads.obtain(file, "$NO_SUCH_VARIABLE/files")


def test_a_field_called_description_survives():
    field = {"type": "string", "default": {"description": "a value"}}
    schema = {"description": "text", "properties": {"description": {**field, "description": "text"}}}
    assert without_descriptions([schema]) == [{"properties": {"description": field}}]


@needs_upstream
@pytest.mark.parametrize(
    "file", [*catalog.TRAINING_OPERATOR_CRDS.values(), catalog.MPI_OPERATOR_CRD], ids=lambda file: file.name
)
def test_the_pinned_checksums_are_upstreams(file):
    # MPI Operator's file is the same in v0.8.0 and v0.8.2.
    copy = UPSTREAM / file.url.partition("/kubeflow/")[2].replace("v0.8.2", "v0.8.0")
    assert hashlib.sha256(copy.read_bytes()).hexdigest() == file.sha256
