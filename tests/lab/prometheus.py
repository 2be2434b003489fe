"""A real Prometheus on the lab's network, and promtool. Each is downloaded once."""

import json
import subprocess
from contextlib import contextmanager

from seatrial.lab.build import conda, runner
from seatrial.lab.build.steps import Step
from seatrial.lab.state import Lab
from tests.support import eventually, run

ADDRESS = "127.0.0.1:9090"  # on the control plane's node, and not on the host


def _built(step):
    runner.build([step], print)
    return step.path


def server():
    return _built(conda.environment("prometheus", ["prometheus=2.34.0"], seconds=20)) / "bin/prometheus"


def promtool():
    """From the distribution, since conda-forge's package has the server alone. Nothing is installed on the host."""

    def make(work):
        work.run("mkdir", "-p", "lists/partial", "archives/partial")
        work.run("touch", "status")
        apt = ["apt-get", "-qy", "-oAPT::Sandbox::User=root", "-oDebug::NoLocking=true", "--no-install-recommends"]
        places = {"State::lists": "lists", "State::status": "status", "Cache": "", "Cache::archives": "archives"}
        apt += [f"-oDir::{name}={work.scratch / path}" for name, path in places.items()]
        work.run(*apt, "update")
        work.run(*apt, "install", "--download-only", "prometheus")  # promtool is in it, or in what it depends on
        for archive in work.scratch.glob("archives/prom*.deb"):
            work.run("dpkg-deb", "--extract", archive, "root")
        work.run("cp", "root/usr/bin/promtool", work.out)

    return _built(Step("promtool", make, seconds=30)) / "promtool"


class Prometheus:
    def __init__(self, log):
        lab = Lab()
        network = lab.path_on(lab.plan.nodes[0].name, "").with_name("ns") / "net"
        self.on_node = ["nsenter", f"--net={network}", "env", "-i"]
        self.log, self._promtool = log, promtool()

    def query(self, expression):
        """The labels and the value of each series. None if there is no answer."""
        asking = [self._promtool, "query", "instant", "--format=json", f"http://{ADDRESS}", expression]
        done = run(*self.on_node, *asking, expect=None, timeout=30)
        if done.returncode:
            return None
        return [(each["metric"], float(each["value"][1])) for each in json.loads(done.stdout)]

    def alerts(self):
        return {labels["alertname"]: labels["alertstate"] for labels, _ in self.query("ALERTS")}

    def await_(self, expression, seconds):
        try:
            return eventually(lambda: self.query(expression), seconds)
        except AssertionError:
            seen = self.query('{__name__=~"seatrial_.*|up|ALERTS"} > 0')
            raise AssertionError(f"no {expression} in {seconds} s: {seen}\n{self.log.read_text()[-1500:]}") from None


@contextmanager
def scraping(target, rules, folder):
    (folder / "rules.yaml").write_text(rules)
    config = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": ["rules.yaml"],
        "scrape_configs": [{"job_name": "seatrial", "static_configs": [{"targets": [target]}]}],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    prometheus = Prometheus(folder / "log")
    command = [*prometheus.on_node, server(), f"--web.listen-address={ADDRESS}"]
    with prometheus.log.open("w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process:
        try:
            yield prometheus
        finally:
            process.kill()
