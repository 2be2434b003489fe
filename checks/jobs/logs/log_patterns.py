"""What the lines of a training log mean."""

import re

# A rank that waits for its peers. A healthy one says so too, for a moment.
WAITING = re.compile(
    r"(?i)\bwait(ing|s)?\b.{0,40}\b(peer|master|rank|worker|client|node|response|store|coordinator|rendezvous|server)"
    r"|(master|server|peer)s? .{0,20}not (yet )?ready|connection refused|failed to connect|trying to connect"
    r"|name or service not known|could not resolve|rendezvous'ing|clients joined"
    r"|HTTP Request: POST \S+/info/\S+/-?\d+ "  # Paddle's launcher says once that it waits, and then polls its master
)
# What gloo, NCCL and Paddle's launcher say once the ranks have met.
MET = re.compile(r"is connected to [1-9]\d* peer ranks|- Init COMPLETE|Watching Pod: ")
# A rank that ended because another did, or never came.
LOST_PEER = re.compile(
    r"(?i)connection (reset|closed) by|connection was likely closed|remote process exited|should dump|broken pipe"
    r"|collective operation timeout|clients joined|client socket has timed out|timed out waiting|rendezvous\w*timeout"
    r"|ssh: (connect to host|could not resolve)"
)
# Whole words, which an underscore or a capital may join to others: "train_loss" and "acc1", but not "account 1".
PROGRESS = re.compile(
    r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
    r"(?i:(?:m?log|train)?loss(?:es)?|epochs?|(?:time)?steps?|iter(?:ation)?s?|(?:mini)?batch(?:es)?|rounds?|acc(?:uracy)?)"
    r"(?![a-z])(?!(?i:_?size))\w{0,40}\W{0,4}\d"
    r"|\d ?(?i:it/s|s/it|(?![kmgt]?i?b(?:ytes)?/)[a-z]\w*/sec)"
    r"|\[\d+\]\s+(?:train|valid|eval|test)[\w' -]{0,40}: ?-?\d"  # a round of boosting
)
# A loop that tries again counts its rounds too.
RETRYING = re.compile(
    r"(?i)\b(retry(ing)?|retries|back(ing)? ?off|forbidden|unauthorized|denied|sleeping)\b|^(?!.*loss).*\bwaiting for\b"
)
# Progress bars of what comes before training.
PREPARING = re.compile(r"(?i)\b(loading|downloading|fetching|resolving|extracting|tokeniz\w+|map|filter)\b.*\d%\|")
# A script numbers the steps of its setup too.
SETTING_UP = re.compile(
    r"(?i)\bstep [\d/]+\W{1,4}(install|download|build|compil|copy|clon|prepar|extract|sett)\w*ing\b"
)
# A program that finds no input often ends with 0.
NO_DATA = re.compile(
    r"(?i)\b(0|no) (train(ing)? )?(data|images|samples|examples|records|rows|files|shards|batches)\b"
    r"|\b(data ?set|data ?loader) is empty|\bempty data ?set|nothing to (do|train)"
)
# What PyTorch and mpirun put before each line of a rank.
RANK_PREFIX = re.compile(r"^(\[(rank|default)?[\d,]+\](<std\w+>)?: ?)+")
SSHD_LISTENING = "Server listening on"
LAST_WORK = re.compile(r"[Ll]ast enqueued (?:NCCL )?work: (\d+)")
