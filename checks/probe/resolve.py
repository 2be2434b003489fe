"""Looks names up as a job does, through the C library and the pod's search domains, or asks one DNS server."""

import ipaddress
import os
import random
import socket
from pathlib import Path
from typing import Any

from . import query
from .attempts import family_of, in_parallel, outcome_of, retry

# A server that was asked a moment too early may repeat "no such name" from its cache for 30 s.
NEGATIVE_CACHE_SECONDS = 33
PRIVATE_TYPES = (65280, 65534)

Target = dict[str, Any]


def settings() -> tuple[list[str], list[str]]:
    """This pod's name servers and search domains."""
    lines = [line.split() for line in Path("/etc/resolv.conf").read_text().splitlines()]
    servers = [words[1] for words in lines if words[:1] == ["nameserver"]]
    return servers, next((words[1:] for words in lines if words[:1] == ["search"]), [])


def run(plan: dict[str, Any]) -> dict[str, Any]:
    os.environ["RES_OPTIONS"] = "timeout:1 attempts:1"
    servers, search = settings()
    domain = next((each.removeprefix("svc.").rstrip(".") for each in search if each.startswith("svc.")), "")

    def resolve(target: Target) -> str:
        if "{domain}" in target["name"] and not domain:
            return "not asked"
        target = {**target, "name": target["name"].replace("{domain}", domain)}
        attempt = _ask_library
        if "protocol" in target:
            target, attempt = {"server": (servers or ["127.0.0.1"])[0], "port": 53, **target}, _ask_server

        def seconds_for(outcome: str) -> float:
            name = target["name"] if domain in target["name"] else ".".join([target["name"], *search[:1]])
            is_too_new = outcome == "not found" and servers and _exists(target.get("server", servers[0]), name)
            return NEGATIVE_CACHE_SECONDS if is_too_new else float(plan["seconds"])

        return retry(lambda: attempt(target), seconds_for)

    outcomes = in_parallel(resolve, plan["targets"])
    first_failed = outcomes[0] != "ok" and servers
    served = _served_domain(servers[0], plan["targets"][0]["address"]) if first_failed else None
    return {"servers": servers, "search": search, "domain": domain, "served_domain": served, "outcomes": outcomes}


def _exists(server: str, name: str) -> bool:
    """Asks for a random, unused type of record, so that no cache can answer."""
    try:
        query.ask(server, 53, "UDP", name, random.randint(*PRIVATE_TYPES))
    except (query.NoRecord, OSError):
        return False
    return True


def _check_address(target: Target, found: set[str]) -> str:
    return "ok" if not target.get("address") or target["address"] in found else "wrong address"


def _ask_library(target: Target) -> str:
    family = family_of(target["address"]) if target.get("address") else socket.AF_UNSPEC
    try:
        return _check_address(target, {str(entry[4][0]) for entry in socket.getaddrinfo(target["name"], None, family)})
    except socket.gaierror as error:
        return "no answer" if error.errno == socket.EAI_AGAIN else "not found"


def _ask_server(target: Target) -> str:
    kind = query.AAAA if ":" in target["address"] else query.A
    try:
        return _check_address(
            target, set(query.ask(target["server"], target["port"], target["protocol"], target["name"], kind))
        )
    except query.NoRecord as no_record:
        return str(no_record)
    except OSError as error:
        return outcome_of(error)


def _served_domain(server: str, service_address: str) -> str | None:
    """The cluster domain that the server serves, from a reverse lookup of a Service's address."""
    try:
        names = query.ask(server, 53, "UDP", ipaddress.ip_address(service_address).reverse_pointer, query.PTR)
    except (query.NoRecord, OSError):
        return None
    return next((name.partition(".svc.")[2] for name in names if ".svc." in name), None)
