"""When a report was made, of which cluster, and by which version."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)Z")


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Whatever is not known is empty, as in a bundle of an earlier format."""

    time: str = ""  # at which the observation began, in UTC. An earlier bundle has only the day.
    version: str = ""  # of the seatrial that observed
    context: str = ""
    server: str = ""
    cluster_id: str = ""  # the UID of the namespace kube-system
    kubernetes: str = ""  # the API server's version

    def to_json(self) -> dict[str, str | None]:
        return {name: value or None for name, value in vars(self).items()} | {"judged_by": this_version()}

    def when(self) -> str:
        return MOMENT.sub(r"\1 at \2 UTC", self.time)

    def cluster(self) -> str:
        """As a sentence names it."""
        if self.context and self.server:
            return f"{self.context} at {self.server}"
        return self.context or self.server

    def sentence(self) -> str:
        if not self.time and not self.version:
            return ""
        words = ["Made"]
        if self.time:
            words.append(f"on {self.when()}")
        if self.version:
            words.append(f"by seatrial {self.version}")
        cluster = f", of the cluster {self.cluster()}" if self.cluster() else ""
        if cluster and self.kubernetes:
            cluster += f" (Kubernetes {self.kubernetes})"
        again = f" Judged again by seatrial {this_version()}." if self.version != this_version() else ""
        return f"{' '.join(words)}{cluster}.{again}"


def now() -> Origin:
    """Of a report that asks no cluster."""
    return Origin(time=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", version=this_version())


@cache
def this_version() -> str:
    from importlib.metadata import version

    return version("seatrial")
