import re

import pytest

from seatrial import artifacts
from seatrial.settings import Settings

EVERY_OPERATOR = Settings.parse({"operators": dict.fromkeys(Settings().operators.by_name(), "install")})


@pytest.mark.parametrize("file", artifacts.files(EVERY_OPERATOR), ids=lambda file: file.name)
def test_every_crd_file_has_a_checksum(file):
    assert re.fullmatch("[0-9a-f]{64}", file.sha256 or "")
