"""zot's configuration: who may do what, and what it keeps."""

from collections.abc import Collection

from seatrial.components.registry_start import NEW_ROOT
from seatrial.kube import Object
from seatrial.names import REGISTRY_PORT

# No team's name may begin with "seatrial-".
ADMINISTRATOR = "seatrial-admin"
SHARED_PREFIX = "seatrial-shared"
EVERYTHING = ["read", "create", "update", "delete"]
VOLUME, TLS_FOLDER, LOGIN_FOLDER = "/var/lib/registry", "/tls", "/login"


def config(teams: Collection[str]) -> Object:
    """A repository that no rule names is the administrator's alone."""
    repositories = {f"{team}/**": {"policies": [{"users": [team], "actions": EVERYTHING}]} for team in sorted(teams)}
    # A job may name its image by a digest that has lost its tag, so only the layers of deleted images are collected.
    keep_all = {"repositories": ["**"], "deleteUntagged": False, "deleteReferrers": False}
    return {
        "log": {"level": "warn"},
        "storage": {"rootDirectory": f"{VOLUME}/{NEW_ROOT}", "gcDelay": "24h", "retention": {"policies": [keep_all]}},
        "http": {
            "address": "0.0.0.0",  # Go listens on IPv6 too
            "port": str(REGISTRY_PORT),
            "realm": "seatrial",
            "compat": ["docker2s2"],  # Docker's manifests, as well as OCI's
            # By default a request is cut after 60 s, and a large layer takes longer.
            "readTimeout": "6h",
            "writeTimeout": "6h",
            "shutdownTimeout": "5s",
            "tls": {"cert": f"{TLS_FOLDER}/tls.crt", "key": f"{TLS_FOLDER}/tls.key"},
            "auth": {"htpasswd": {"path": f"{LOGIN_FOLDER}/htpasswd"}},
            "accessControl": {
                "repositories": {**repositories, f"{SHARED_PREFIX}/**": {"defaultPolicy": ["read"]}},
                "adminPolicy": {"users": [ADMINISTRATOR], "actions": EVERYTHING},
            },
        },
    }
