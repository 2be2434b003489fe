"""Each setting of a namespace in words: what it is, how it shows in a job that it stops, and how to change it."""

import re
from dataclasses import dataclass

from seatrial.checks.harness.namespace_settings import ADMISSION, ANNOTATION, LABEL, OPERATOR, PHASE, Setting
from seatrial.kube import LIMIT_RANGES, QUOTAS, SERVICE_ACCOUNTS

SELECTING = [each.kind for each in ADMISSION]
POD_SECURITY = "pod-security.kubernetes.io/enforce"


@dataclass(frozen=True, kw_only=True)
class Effect:
    sign: str  # a pattern for what the cluster says of such a job
    does: str  # to pods, as it follows the setting in a sentence
    fix: str
    is_proof: bool = False  # no other setting shows this sign


def described(setting: Setting) -> str:
    kind, name, value = setting["kind"], setting["name"], setting["value"]
    if kind in (LABEL, ANNOTATION):
        return f"the {kind} {name}={value}" if value else f"the {kind} {name}"
    if kind == PHASE:
        return f"the phase {name}"
    if kind == OPERATOR:
        return f"a mention in the operator {name}"
    if kind == SERVICE_ACCOUNTS.kind:
        return f"the default service account's pull secret {value}"
    if kind in SELECTING:
        return f"the {kind.removesuffix('Configuration')} {name} (it selects by the label {value})"
    if kind in (LIMIT_RANGES.kind, QUOTAS.kind):
        return f"the {kind} {name} ({value})"
    return f"the {kind} {name} (version {value})"


def effect_of(setting: Setting) -> Effect | None:
    """None if what the cluster says of a job could not point to this setting."""
    kind, name = setting["kind"], setting["name"]
    if kind == LIMIT_RANGES.kind:
        return _of_limit(name, setting["value"])
    if kind == QUOTAS.kind:
        return Effect(
            sign=rf"quota: {re.escape(name)}[,:]",
            does="refuses what a job needs",
            fix=f"Raise the quota {name}. If it demands a request or a limit, add a LimitRange with a default for it.",
            is_proof=True,
        )
    if kind == LABEL and name == POD_SECURITY:
        return Effect(
            sign="violates PodSecurity",
            does="refuses a job's pods",
            fix="Lower that level, or make the operator or the webhook that adds the named container comply with it.",
            is_proof=True,
        )
    if kind == ANNOTATION and name.endswith("/node-selector"):
        return Effect(
            sign="node affinity/selector|NodeAffinity|node label selector",
            does="keeps a job's pods off the nodes",
            fix="Correct or remove that annotation, or give its label to the nodes that the team may use.",
        )
    if kind == ANNOTATION and name.lower().endswith(("tolerations", "tolerationswhitelist")):
        return Effect(
            sign="tolerations.*(whitelist|conflict)",
            does="refuses the tolerations of a job's pods",
            fix="Put the namespace's default tolerations, and those of jobs, on its tolerationsWhitelist.",
        )
    if kind == SERVICE_ACCOUNTS.kind:
        return Effect(
            sign="Failed to pull.*(401|403|[Uu]nauthorized|denied)",
            does="does not let pods pull their image",
            fix=f"Put a working login in the Secret {setting['value']}, or take it off the default service account.",
        )
    if kind in SELECTING:
        return Effect(
            sign=rf"""["']{re.escape(name)}["'].* denied """,
            does="refuses a job or its pods",
            fix=f"Make {name} accept training jobs, or change the label by which it selects the namespace.",
            is_proof=True,
        )
    return None


def _of_limit(name: str, value: str) -> Effect | None:
    scope, field, resource, amount = value.split()
    refusals = {
        "min": f"minimum {resource} usage per {scope}",
        "max": f"maximum {resource} usage per {scope}",
        "maxLimitRequestRatio": f"{resource} max limit to request ratio per {scope}",
    }
    fix = f"In the LimitRange {name}, correct or remove the {field} of {resource}."
    if field in refusals:
        return Effect(sign=refusals[field], does="refuses a job's pods", fix=fix, is_proof=True)
    if field == "default":
        # Only a container that got this very limit shows it.
        sign = f"(less than or equal to {resource} limit|OOMKilled|ephemeral.*limit).*\\b{re.escape(amount)}\\b"
        return Effect(sign=sign, does="gives containers a limit that is too low", fix=fix)
    return None
