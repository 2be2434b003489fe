"""Follows a Service's name through a Corefile, and finds what keeps the `kubernetes` plugin from answering for it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from seatrial.checks.dns.corefile import Plugin, ServerBlock, absolute, block_for, covers, line_of, plugins_in
from seatrial.checks.report.wording import listed

# As patterns, the ways in which `rewrite name` compares a name with its own text.
REWRITE_PATTERNS = {"exact": r"^{}\.?$", "prefix": "^{}", "suffix": r"{}\.?$", "substring": "{}"}


class Mistake(NamedTuple):
    cause: str  # a clause
    evidence: str
    fix: str  # to be made in the Corefile


def mistakes_in(blocks: list[ServerBlock], *, name: str, namespace: str, domain: str) -> Iterator[Mistake]:
    """In the order in which CoreDNS would meet them, which is not that of the lines."""
    block = block_for(blocks, name)
    serving = [each for each in blocks if _serves(each, name)]
    if not block or block not in serving:
        yield _no_plugin(blocks, block, is_served_elsewhere=bool(serving), domain=domain)
        return
    for plugin in plugins_in(block, "rewrite"):
        if _rewrites(plugin, name):
            rule = " ".join([line_of(plugin), *plugin["options"].get("name", [])])
            fix = f"remove that rule, or narrow it so that it matches no name under {domain}"
            yield Mistake("a rewrite rule changes the cluster's own names", f"`{rule}` matches {name}", fix)
    for plugin in plugins_in(block, "template"):
        if _template_answers(plugin, block, name):
            fix = f"remove that template, or give it a zone that does not hold {domain}"
            yield Mistake("a template answers for the cluster's names", f"`{line_of(plugin)}` takes {name}", fix)
    for plugin in plugins_in(block, "hosts"):
        if covers(plugin["arguments"][1:] or block["zones"], name) and not _falls_through(plugin, name):
            evidence = f"`{line_of(plugin)}` has no fallthrough, and comes before `kubernetes` wherever it is written"
            fix = "add the line `fallthrough` to the block of `hosts`"
            yield Mistake("the hosts plugin answers for every name", evidence, fix)
    for plugin in plugins_in(block, "kubernetes"):
        for option, values in plugin["options"].items():
            if option in ("labels", "namespace_labels") or (option == "namespaces" and namespace not in values):
                evidence = f"`kubernetes` has the option `{option} {' '.join(values)}`"
                yield Mistake(f"it hides the Services of {namespace}", evidence, f"remove the option `{option}`")


def _zones_served(block: ServerBlock) -> list[str]:
    return [zone for plugin in plugins_in(block, "kubernetes") for zone in plugin["arguments"] or block["zones"]]


def _serves(block: ServerBlock, name: str) -> bool:
    return covers(block["zones"], name) and covers(_zones_served(block), name)


def _no_plugin(
    blocks: list[ServerBlock], block: ServerBlock | None, *, is_served_elsewhere: bool, domain: str
) -> Mistake:
    if block and is_served_elsewhere:
        zones, forwards = listed(block["zones"]), listed(f"`{line_of(each)}`" for each in plugins_in(block, "forward"))
        return Mistake(
            f"the stub domain {zones} takes the cluster's names",
            f"its block gets the queries under {domain}, and has {forwards or 'no `kubernetes` plugin'}",
            f"remove the block for {zones}, or narrow its zone so that it holds no name of a Service",
        )
    if served := [zone for each in blocks for zone in _zones_served(each) if not covers(["arpa"], zone)]:
        return Mistake(
            f"it does not serve {domain}, the domain that the kubelets give to pods",
            f"its `kubernetes` plugin has the zones {listed(served)}, in the block for {listed(_blocks_of(blocks))}",
            f"make {domain} a zone of the `kubernetes` plugin and of its server block",
        )
    return Mistake(
        f"it has no `kubernetes` plugin for {domain}",
        f"no block for {listed(zone for each in blocks for zone in each['zones']) or 'any zone'} has one",
        f"add `kubernetes {domain} in-addr.arpa ip6.arpa` to the server block for {domain} or for `.`",
    )


def _blocks_of(blocks: list[ServerBlock]) -> list[str]:
    return [zone for block in blocks if plugins_in(block, "kubernetes") for zone in block["zones"]]


def _falls_through(plugin: Plugin, name: str) -> bool:
    return "fallthrough" in plugin["options"] and covers(plugin["options"]["fallthrough"] or ["."], name)


def _template_answers(plugin: Plugin, block: ServerBlock, name: str) -> bool:
    """Its arguments are a class, a type and zones."""
    arguments = plugin["arguments"]
    if arguments[1:2] not in (["A"], ["ANY"]) or not covers(arguments[2:] or block["zones"], name):
        return False
    patterns = plugin["options"].get("match", [""])
    return any(_matches(pattern, name) for pattern in patterns) or not _falls_through(plugin, name)


def _rewrites(plugin: Plugin, name: str) -> bool:
    words = plugin["options"].get("name", [])
    if "name" in plugin["arguments"][:2]:  # it may follow `stop` or `continue`
        words = plugin["arguments"][plugin["arguments"].index("name") + 1 :]
    if len(words) < 2:
        return False
    if words[0] == "regex":
        return _matches(words[1], name)
    kind, text = words[:2] if words[0] in REWRITE_PATTERNS else ("exact", words[0])
    return _matches(REWRITE_PATTERNS[kind].format(re.escape(text)), name)


def _matches(pattern: str, name: str) -> bool:
    try:
        return bool(re.search(pattern, absolute(name)))
    except re.error:  # Go's syntax is not quite Python's
        return False
