"""The values of variables and flags that stay readable, because a diagnosis needs them."""

import re
from functools import cache
from pathlib import Path

from seatrial.checks.secret_patterns import SECRET_VARIABLE, random_parts

# What training logs say, beside the words that our rules look for.
TRAINING_WORDS = """
acc accuracy auto batch batches constant cosine cuda debug detail disabled epoch epochs eval evaluate evaluation
finetune global gloo info iter iteration iterations iters linear loss losses mean metric nccl offline online perplexity
pretrain python round rounds step steps tensorboard test torchrun trace train val valid validation wandb warn warning
"""
_NUMBER = r"[-+]?(?:\d{1,5}|\d+000|\d*\.\d+|\d+(?:\.\d*)?e[-+]?\d{1,3})(?:[KMGT]i?B?|[kmsh%]|ms)?"
_TIME = r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+Z?)?"
_IP = r"\d{1,3}(?:\.\d{1,3}){1,3}(?:/\d\d?|:\d{1,5})?|\[?(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{0,4}(?:\]:\d{1,5})?"
_DEVICE = r"[\^=]?(?:eth|en[ops]|ib[ps]?|bond|docker|mlx\d_|cuda:|python|b?float)\d[\d.:fnps]{0,8}"
_REFERENCE = r"\$[A-Z_]+|\$\{\w+\}|\$\(\w+\)|\{\w+\}"
_PLAIN = re.compile(f"{_NUMBER}|{_TIME}|{_IP}|{_DEVICE}|{_REFERENCE}|\\d{{1,5}}[:-]\\d{{1,5}}")
_WORDS = re.compile(r"[A-Za-z]+(?:[ ._-][A-Za-z]+)*[.:]?")
_HOST = r"[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?"
_ENDINGS = "svc|local|internal|com|org|net|io|ai|dev|co|py|sh|ya?ml|json|jsonl|toml|txt|csv|pt|pth|ckpt|bin|log|gz|so"
_ADDRESS_OR_PATH = re.compile(
    rf"[a-z][a-z0-9+.-]*://\S*|{_HOST}:\d{{2,5}}|[\w./-]+\.(?:{_ENDINGS})|(?:~|\.\.?|\$\{{?\w+\}}?)?/[\w./:*${{}}()-]*"
)
_RELATIVE_PATH = re.compile(r"[a-z][a-z0-9_.:-]*(?:/[\w.:-]*)+")
_NAME_OF_HOST = re.compile(r"(?i)(?:addr|address|hosts?|hostname|endpoint|server|ifname)$")


def is_public(name: str, value: str) -> bool:
    """A rank, a port, a size, an IP address or a common word, or a list of them. `name` is that of its variable."""
    if SECRET_VARIABLE.search(name):
        is_word = value.isalpha() and _is_ours(value)
        return len(value) < 4 or is_word or bool(re.fullmatch(_REFERENCE, value))
    if len(value) < 6 or _PLAIN.fullmatch(value):
        return True
    if "," in value:
        return all(is_public(name, part) for part in value.split(","))
    return bool(_WORDS.fullmatch(value)) and _is_ours(value)


def is_address_or_path(name: str, value: str) -> bool:
    """Such a value stays readable, less its login, its query and any part that looks random."""
    is_secret = bool(SECRET_VARIABLE.search(name))
    if re.fullmatch(r"[A-Za-z0-9+/]+=*", value) and not value.islower() and (is_secret or random_parts(value)):
        return False  # base64 has slashes too
    if is_secret:
        return value.startswith(("/", "./", "~/")) and bool(_ADDRESS_OR_PATH.fullmatch(value))
    if _NAME_OF_HOST.search(name) and re.fullmatch(_HOST, value):
        return True
    return bool(_ADDRESS_OR_PATH.fullmatch(value) or _RELATIVE_PATH.fullmatch(value))


@cache
def _is_ours(phrase: str) -> bool:
    """A rule looks for it or writes it, so to mask it would change a diagnosis or garble its report."""
    words = re.findall(r"[a-z]+", phrase.lower())
    return set(TRAINING_WORDS.split()).issuperset(words) or f" {' '.join(words)} " in _text_of_rules()


@cache
def _text_of_rules() -> str:
    """Their words are read from their source, so that a new rule needs no entry here."""
    text = " ".join(file.read_text("utf-8") for file in Path(__file__).parent.rglob("*.py"))
    return " ".join(re.findall(r"(?<!\\)[a-z]+", text.lower()))
