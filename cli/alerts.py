"""`seatrial alerts`."""

from importlib.resources import files
from textwrap import indent
from typing import Annotated

import typer

from seatrial.cli.terminal import show_verbatim
from seatrial.products import watcher

OPERATOR_HEADER = f"""\
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {watcher.NAME}
spec:
"""


def alerts(
    operator: Annotated[bool, typer.Option("--operator", help="As a PrometheusRule, for Prometheus Operator.")] = False,
) -> None:
    """Print Prometheus alert rules for the metrics of `seatrial watch`. It touches no cluster."""
    rules = files("seatrial.checks.watch").joinpath("alerts.yaml").read_text()
    show_verbatim(OPERATOR_HEADER + indent(rules, "  ") if operator else rules, end="")
