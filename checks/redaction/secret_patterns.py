"""Secrets that are known by their shape, or by the name that stands before them.

No pattern scans far and then fails at many places in one text, so the time is linear.
"""

import re
from collections.abc import Container
from functools import partial

MASK = "***"

_PASSWORD = r"password|passwd|passphrase|(?<=[a-z0-9][_-])(?:pass|pwd|pw)|(?-i:(?<![A-Z])PASS|(?<=DB)PASS)(?==)"
_KEY = r"(?:api|access|private|secret|account|license|signing|wandb)[_-]?key|key-data|client[_-]?secret"
_CREDENTIAL = rf"{_PASSWORD}|token|{_KEY}"
_QUOTE = r"""(?:\\?["'])"""  # a log line may hold JSON inside a string
_NO_PLACEHOLDER = r"(?!(?-i:NAME|VALUE)(?:[\s`]|\Z))"  # as in a flag that a fix asks for
_VALUE = _NO_PLACEHOLDER + r"""(?:"(?:\\.|[^"\\\n])*+"?|'[^'\n]*+'?|\\"(?:[^\\\n]|\\(?!"))*+(?:\\")?|[^\s"'\x1b]++)"""
_NO_SWITCH = r"(?!(?:true|false|null|none)\b)"
_NO_COUNT = r"(?!\d{1,5}(?:\.\d+)?(?:[\s,;)]|\Z))"  # as in "ms/token=12.5"
_NO_WORD = r"(?!(?-i:[A-Za-z][a-z]*+)(?:[\s.,:;)]|=\"|\Z))"
_TOKENS = (
    r"eyJ[\w-]{8,}+\.[\w.-]++",  # JWT
    r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b",  # AWS
    r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}",  # Google
    r"gh[oprsu]_[A-Za-z0-9]{30,}|github_pat_\w{20,}|gl(?:pat|dt|rt|cbt|ptt)-[\w-]{20,}",
    r"(?:hf|api_org)_[A-Za-z0-9]{30,}|nvapi-[\w-]{30,}|wandb_v1_\w{30,}|dapi[0-9a-f]{32}|(?:gsk|r8)_[A-Za-z0-9]{30,}",
    r"dckr_[po]at_[\w-]{20,}|pul-[0-9a-f]{40}|pypi-AgE[\w-]{50,}|npm_[A-Za-z0-9]{36}|AKCp[A-Za-z0-9]{60,}",
    r"xox[abeprs]-[\w-]{10,}|hv[sb]\.[\w-]{20,}|sk-(?:proj|ant|svcacct|or)-[\w-]{20,}|sk-[A-Za-z0-9]{32,}",
    r"[rs]k_live_[A-Za-z0-9]{20,}|SG\.[\w-]{22}\.[\w-]{43}|AGE-SECRET-KEY-1[A-Z0-9]{50,}",
    r"LS0tLS1CRUdJTiB(?:SU0Eg|FQyB|QUklW|PUEVO)[\w+/=]*",  # a private key's PEM, in base64
)
# In each pattern, the first group is kept and the rest is masked.
BY_SHAPE = [
    re.compile(r"()-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,9}-----.*?(?:-----END [A-Z ]{0,40}-----|\Z)", re.DOTALL),
    re.compile(r"()\A(?![0-9a-fA-F]++\Z)(?=.{0,75}?[A-Z])[A-Za-z0-9+/]{64,76}\Z"),  # one line of a key, from a log
    # The login of a URL. Its password may hold a slash, unless what stands before the slash is a port.
    re.compile(r"""(://)(?:[^\s/:"'<>\[]{0,100}+:(?!\d{1,5}/)[^\s"'<>]{1,200}|[^\s/"'<>]+)(?=@(?!sha\d{3}:))"""),
    re.compile(r"(hooks\.slack\.com/services/|discord\.com/api/webhooks/)[\w/-]++"),
    re.compile(rf"()(?<![\w-])(?:{'|'.join(_TOKENS)})"),
]
BY_NAME = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"""(authorization[\s"'\\:=\[]{1,8}(?:bearer|basic|token|negotiate) )[^\s"'\\\]]++""",
        rf"(\b(?:bearer|basic) ){_NO_WORD}[\w.~+/=-]{{8,}}",
        # A variable of a pod, as JSON or as Go prints it.
        rf"((?:{_CREDENTIAL}|secret|_key){_QUOTE}?,? ?{_QUOTE}?value{_QUOTE}?: ?){_VALUE}",
        rf"((?:token|secret|credentials?|signature|\bsig|(?<!topology)key|key-data)=){_NO_SWITCH}{_NO_COUNT}{_VALUE}",
        rf"((?:{_CREDENTIAL}|secret|\bauth|dockerconfigjson){_QUOTE}? ?[:=] ?)(?={_QUOTE}){_VALUE}",
        rf"((?:{_PASSWORD}){_QUOTE}? ?[:=] {{0,8}}+){_NO_SWITCH}{_VALUE}",
        # Go joins its errors with colons, as in "failed to fetch token: unexpected status".
        rf"((?:token|{_KEY}|_key|_secret) ?[:=] {{0,8}}+){_NO_WORD}(?=\S{{8}}){_VALUE}",
        rf"((?-i:_TOKEN|_KEY|_SECRET|wandb_key|api_key): {{1,8}}+){_NO_SWITCH}{_VALUE}",
        rf"(--[\w.-]{{0,40}}(?:{_CREDENTIAL}|secret|[_-]key)(?: {{1,8}}+|{_QUOTE}, ?(?={_QUOTE})))"
        rf"(?!{_QUOTE}?-){_VALUE}",
        r"(\bwandb login (?:--[\w=:/.-]{1,80} ){0,4}+)(?!(?:to|first|and|or|failed)\b)\w[\w-]*+",
        rf"((?:\bsshpass|\blogin(?: [^\s;|&]{{1,80}}){{0,4}}?) -p ?){_VALUE}",
        r"""((?<!\S)(?:-u ?|--(?:proxy-)?user[ =])["']?[\w.@$-]{0,80}+:)(?!//|\d{1,5}(?!\S))[^\s"']++""",
    )
]
# Most text has none of these, and is spared the patterns above.
_HINT = re.compile(r"pass|pw|token|key|secret|credential|sig|auth|bearer|basic|login|dockerconfig|-u")
_LAST_WORD = re.compile(r"""(?<![\w.-])([\w.-]++)["']?: ?\Z""")
_WORD = re.compile(r"[A-Za-z0-9]{10,}")
_CHANGE_OF_CLASS = re.compile(r"(?=[a-z][A-Z]|[A-Z]{2}[a-z]|[A-Za-z]\d|\d[A-Za-z])")

# Not "secret" or "key": in Kubernetes such a field holds a name.
SECRET_FIELD = re.compile(rf"\w*(?:{_CREDENTIAL})|authorization|\.?dockerconfigjson", re.IGNORECASE)
SECRET_VARIABLE = re.compile(
    rf"(?:{_CREDENTIAL}|secret|credentials?|(?<![a-z])(?:key|pass|pwd|pin|auth|pat))$", re.IGNORECASE
)


def random_parts(text: str) -> list[str]:
    """The runs of letters and digits in it that no person would have chosen as a name."""
    return [word for word in _WORD.findall(text) if len(_CHANGE_OF_CLASS.findall(word)) >= 4]


def masked_by_shape(text: str) -> str:
    if len(text) >= 20 or "://" in text:
        for pattern in BY_SHAPE:
            text = pattern.sub(rf"\g<1>{MASK}", text)
    return text


def masked_by_name(text: str, names: Container[str]) -> str:
    """`names` are those of objects, which say nothing of what follows them: a namespace may be called team-token."""
    if _HINT.search(text.lower()):
        for pattern in BY_NAME:
            text = pattern.sub(partial(_replacement, names), text)
    return text


def _replacement(names: Container[str], found: re.Match[str]) -> str:
    word = _LAST_WORD.search(found.string[max(found.start() - 64, 0) : found.end(1)])
    if word and word[1] in names and not random_parts(found[0]):
        return found[0]
    return found[1] + MASK
