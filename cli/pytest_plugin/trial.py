"""The cluster of one pytest session. Nothing is done to it until a test asks, and then only once."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pytest

from seatrial.checks.check import check
from seatrial.checks.engine import selection
from seatrial.checks.harness import probes
from seatrial.checks.harness.run import NotObserved, Run, open_run
from seatrial.checks.report.results import Report
from seatrial.cli.options import open_stack
from seatrial.cli.pytest_plugin import jobs
from seatrial.cli.terminal import printable, say
from seatrial.errors import SeatrialError
from seatrial.kube.objects import name_of

if TYPE_CHECKING:
    from testinfra.host import Host

T = TypeVar("T")


class Trial:
    def __init__(self, options: Namespace) -> None:
        self._ids = options.seatrial_only, options.seatrial_skip, options.seatrial_require
        # Absolute, since a test may change the folder.
        kubeconfig = Path(options.seatrial_kubeconfig).expanduser().absolute() if options.seatrial_kubeconfig else None
        try:
            self.checks: list[str] = selection.select(*self._ids).run
            settings = open_stack(options.seatrial_stack, kubeconfig) if options.seatrial_stack else None
        except SeatrialError as error:
            raise pytest.UsageError(printable(f"seatrial: {error}")) from None
        self._cluster: dict[str, Any] = {
            "kubeconfig": kubeconfig,
            "context": options.seatrial_context,
            "namespace": options.seatrial_namespace,
            "settings": settings,
            "progress": say,
        }
        self._made: dict[str, Any] = {}
        self._failures: dict[str, str] = {}

    @property
    def finished(self) -> Report | None:
        """The report, if any test has asked for it."""
        return self._made.get("report")

    def report(self) -> Report:
        only, skip, require = self._ids
        return self._once("report", lambda: check(**self._cluster, only=only, skip=skip, require=require))

    def report_with_results(self) -> Report:
        """An empty report has no findings either, so a test of those would pass."""
        report = self.report()
        if report.tested_nothing:
            reasons = dict.fromkeys(check.summary for check in report.checks)
            pytest.fail(printable(f"nothing could be tested: {'; '.join(reasons)}"), pytrace=False)
        return report

    def nodes(self) -> list[str]:
        return self._once("nodes", lambda: [name_of(node) for node in self._run().all_nodes()])

    def hosts(self) -> "dict[str, Host]":
        def start() -> "dict[str, Host]":
            from seatrial.cli.pytest_plugin.hosts import host_in

            run = self._run()
            # A test that loops over no host would pass.
            if not (started := run.shared(probes.start, run.namespace).probes):
                raise SeatrialError(f"no probe pod could start in {run.namespace}")
            return {agent.node: host_in(run.kube, agent) for agent in started}

        return self._once("hosts", start)

    def run_job(self, manifest: jobs.Manifest, *, seconds: float = 600, namespace: str | None = None) -> jobs.JobResult:
        __tracebackhide__ = True
        try:
            return jobs.run_job(self._run(), manifest, seconds, namespace)
        except SeatrialError as error:
            raise error.with_traceback(None) from None  # the message says it all

    def close(self) -> None:
        if "run" in self._made:
            self._made["run"].close()

    def _run(self) -> Run:
        return self._once("run", lambda: open_run(**self._cluster))

    def _once(self, name: str, make: Callable[[], T]) -> T:
        """A failure is kept too, so that twenty tests do not each wait for a cluster that is gone."""
        if name not in self._made and name not in self._failures:
            self._failures[name] = "an earlier test shows why the cluster could not be tested"
            try:
                self._made[name] = make()
            except (SeatrialError, NotObserved, pytest.fail.Exception) as error:  # the last from a nested call
                self._failures[name] = str(error)
        if name not in self._made:
            pytest.fail(printable(self._failures[name]), pytrace=False)
        made: T = self._made[name]
        return made
