"""`pytest --seatrial`: the options and the fixtures. Every pytest run loads this, so it imports the rest late."""

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

import pytest

if TYPE_CHECKING:
    from testinfra.host import Host

    from seatrial.checks.report.results import Report
    from seatrial.cli.pytest_plugin.jobs import JobResult
    from seatrial.cli.pytest_plugin.trial import Trial

TRIAL = "seatrial-trial"


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("seatrial", "checking a training cluster").addoption
    add("--seatrial", action="store_true", help="Make each check a test, and let the seatrial_ fixtures run.")
    add("--seatrial-stack", metavar="ENV", help="Take settings from its file.")
    add("--seatrial-only", metavar="IDS", action="append", default=[], help="Run only these, by prefix: network,dns")
    add("--seatrial-skip", metavar="IDS", action="append", default=[], help="Leave these out.")
    add("--seatrial-require", metavar="IDS", action="append", default=[], help="These must not be skipped.")
    add("--seatrial-namespace", metavar="NAME", help="For probes and jobs.")
    add("--seatrial-kubeconfig", metavar="FILE", help="As for kubectl.")
    add("--seatrial-context", metavar="NAME", help="As for kubectl.")


def pytest_configure(config: pytest.Config) -> None:
    # The other options do not imply it: they may stand in `addopts`, where they must not reach a cluster.
    if config.option.seatrial and not config.option.help:
        from seatrial.cli.pytest_plugin.items import Hooks
        from seatrial.cli.pytest_plugin.trial import Trial

        trial = Trial(config.option)
        config.add_cleanup(trial.close)
        config.addinivalue_line("markers", "seatrial: one of seatrial's own checks")
        config.pluginmanager.register(trial, TRIAL)
        config.pluginmanager.register(Hooks(trial))


def _trial(config: pytest.Config) -> "Trial":
    if not config.option.seatrial:
        pytest.skip("needs a cluster: run with --seatrial")
    return cast("Trial", config.pluginmanager.get_plugin(TRIAL))


@pytest.fixture(scope="session")
def seatrial_report(pytestconfig: pytest.Config) -> "Report":
    """The report of this session's one run of the checks."""
    return _trial(pytestconfig).report_with_results()


@pytest.fixture(scope="session")
def seatrial_run_job(pytestconfig: pytest.Config) -> "Callable[..., JobResult]":
    """run_job(manifest, seconds=600, namespace=None): submit a job, wait for its end, and remove it."""
    return _trial(pytestconfig).run_job


@pytest.fixture(scope="session")
def seatrial_hosts(pytestconfig: pytest.Config) -> "dict[str, Host]":
    """By node, a testinfra host in a probe pod there."""
    return dict(_trial(pytestconfig).hosts())


@pytest.fixture(scope="session")
def seatrial_host(request: pytest.FixtureRequest) -> "Host":
    """A testinfra host in a probe pod. The test runs once for each node."""
    trial = _trial(request.config)
    trial.nodes()  # fails the test if they could not be listed
    if request.param not in trial.hosts():
        pytest.skip(f"not tested: no probe pod runs on {request.param}")
    return trial.hosts()[request.param]
