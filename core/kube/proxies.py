"""Chooses the proxy as kubectl does, where the Python client would choose another."""

import contextlib
from ipaddress import ip_address
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

import urllib3


def choose(configuration: Any, named: str | None) -> None:
    """`proxy-url` outranks the environment, NO_PROXY included. The environment never applies to loopback."""
    from urllib.request import getproxies_environment

    server, environment = _parsed(configuration.host, "server"), getproxies_environment()
    url = named or (None if _is_loopback(server.hostname or "") else environment.get(server.scheme))
    configuration.proxy, configuration.no_proxy = None, "" if named else environment.get("no", "")
    if not url:
        return
    proxy = _parsed(url if "://" in url else f"http://{url}", "proxy")
    if proxy.scheme not in ("http", "https", "socks5", "socks5h"):
        raise ValueError(f"a proxy must be http, https or socks5, not {proxy.scheme}")
    is_socks = proxy.scheme.startswith("socks")
    configuration.proxy = proxy._replace(scheme="socks5h" if is_socks else proxy.scheme).geturl()  # it resolves names
    if proxy.username and not is_socks:
        login = unquote(f"{proxy.username}:{proxy.password or ''}")
        configuration.proxy_headers = urllib3.make_headers(proxy_basic_auth=login)


def _parsed(url: str, what: str) -> SplitResult:
    with contextlib.suppress(ValueError):  # its text may quote a password
        if urllib3.util.parse_url(url).host:
            return urlsplit(url)
    raise ValueError(f"its {what} is not a URL")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
