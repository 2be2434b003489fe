"""Masks the secrets that logs, events and error messages may hold.

No pattern scans far and then fails at many places in one text, so the time is linear.
"""

import json
import re
from functools import lru_cache
from typing import Any

MASK = "***"
MOST_PASSES = 4

_PASSWORD = r"password|passwd|passphrase"
_CREDENTIAL = rf"{_PASSWORD}|token|(?:api|access|private|secret|account)[_-]?key|key-data|client[_-]?secret"
_QUOTE = r"""(?:\\?["'])"""  # a log line may hold JSON inside a string
_VALUE = r"""(?:"(?:\\.|[^"\\\n])*+"?|'[^'\n]*+'?|\\"(?:[^\\\n]|\\(?!"))*+(?:\\")?|[^\s"']++)"""
_NO_SWITCH = r"(?!(?:true|false|null|none)\b)"
_NO_WORD = r"(?!(?-i:[A-Za-z][a-z]*+)(?:[\s.,:;)]|=\"|\Z))"
_SHAPES = (
    r"eyJ[\w-]{8,}+\.[\w.-]++",  # JWT
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",  # AWS
    r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}",  # Google
    r"gh[oprsu]_[A-Za-z0-9]{30,}|github_pat_\w{20,}|glpat-[\w-]{20,}",
    r"hf_[A-Za-z0-9]{30,}|dckr_pat_[\w-]{20,}|nvapi-[\w-]{30,}|wandb_v1_\w{30,}|pul-[0-9a-f]{40}",
    r"xox[abeprs]-[\w-]{10,}|hvs\.[\w-]{20,}|sk-(?:proj|ant)-[\w-]{20,}|sk-[A-Za-z0-9]{32,}",
    r"LS0tLS1CRUdJTiB(?:SU0Eg|FQyB|QUklW|PUEVO)[\w+/=]*",  # a private key's PEM, in base64
)
# In each, the first group is kept and the rest is masked.
PATTERNS = [
    re.compile(r"()-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,9}-----.*?(?:-----END [A-Z ]{0,40}-----|\Z)", re.DOTALL),
    re.compile(r"()\A(?![0-9a-fA-F]++\Z)(?=.{0,75}?[A-Z])[A-Za-z0-9+/]{64,76}\Z"),  # one line of a key, from a log
    re.compile(r"""(://)[^\s/"'<>]+(?=@(?!sha\d{3}:))"""),
    re.compile(rf"()(?<![\w-])(?:{'|'.join(_SHAPES)})"),
    *(
        re.compile(pattern, re.IGNORECASE)
        for pattern in (
            r"""(authorization[\s"'\\:=\[]{1,8}(?:bearer|basic|token|negotiate) )[^\s"'\\\]]++""",
            rf"(\b(?:bearer|basic) ){_NO_WORD}[\w.~+/=-]{{8,}}",
            rf"((?:{_CREDENTIAL}|secret|credentials?|signature|\bsig|(?<!topology)key)=){_NO_SWITCH}{_VALUE}",
            rf"((?:{_CREDENTIAL}|secret|\bauth|dockerconfigjson){_QUOTE}? ?[:=] ?)(?={_QUOTE}){_VALUE}",
            rf"((?:{_PASSWORD}){_QUOTE}? ?[:=] {{0,8}}+){_VALUE}",
            # Go joins its errors with colons, as in "failed to fetch token: unexpected status".
            rf"((?:{_CREDENTIAL}) ?[:=] {{0,8}}+){_NO_WORD}(?=\S{{8}}){_VALUE}",
            rf"(--[a-z-]{{0,30}}(?:{_CREDENTIAL}) )(?!-){_VALUE}",
        )
    ),
]
# Not "secret" or "key": in Kubernetes such a field holds a name.
SECRET_FIELD = re.compile(rf"(?:{_CREDENTIAL}|^authorization|dockerconfigjson)$", re.IGNORECASE)
SECRET_VARIABLE = re.compile(rf"(?:{_CREDENTIAL}|secret|_key)$", re.IGNORECASE)


def redacted(value: Any) -> Any:
    """As it would be read back from a JSON file, with its secrets masked."""
    return _masked(json.loads(json.dumps(value, default=_plain)))


def _plain(value: Any) -> Any:
    return sorted(value) if isinstance(value, set | frozenset) else str(value)


def _masked(value: Any) -> Any:
    if isinstance(value, str):
        return _masked_text(value)
    if isinstance(value, list):
        return [_masked(each) for each in value]
    if not isinstance(value, dict):
        return value
    fields = {_masked_text(key): _masked(each) for key, each in value.items()}
    name = fields.get("name")
    is_secret_variable = "value" in fields and isinstance(name, str) and SECRET_VARIABLE.search(name)
    for key, each in fields.items():
        if each and isinstance(each, str) and (_is_secret_field(key) or (key == "value" and is_secret_variable)):
            fields[key] = MASK
    return fields


@lru_cache(maxsize=1024)
def _is_secret_field(key: str) -> bool:
    return bool(SECRET_FIELD.search(key))


@lru_cache(maxsize=1 << 15)  # a big cluster repeats each node's name many times
def _masked_text(text: str) -> str:
    """Until nothing changes, since a mask may join what stood around it into a new match."""
    for _ in range(MOST_PASSES):
        before = text
        for pattern in PATTERNS:
            text = pattern.sub(rf"\g<1>{MASK}", text)
        if text == before:
            return text
    return MASK
