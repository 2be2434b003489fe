"""What the errors of the platform's programs mean. One that we do not know is quoted."""

import re
from collections.abc import Iterable
from typing import NamedTuple

NO_CONNECTION = re.compile(r"dial (tcp|udp)|i/o timeout|no route to host|Client\.Timeout|TLS handshake timeout")
# A pattern, a cause and a fix. {0} and so on are the pattern's groups. The first that fits counts.
PROVING = (
    (
        r"(?:flag provided but not defined|unknown (?:shorthand )?flag): (?:'\w' in )?-*([\w.-]+)",
        "This version of it has no flag --{0}.",
        "Remove --{0} from the command or args of {place}, or run the version that has that flag.",
    ),
    (
        r'invalid (?:value|argument) .* for (?:flag |"(?:-\w, )?)-*([\w.-]+)|flag needs an argument: -*([\w.-]+)',
        "It refuses the value of its flag --{0}.",
        "Correct --{0} in the command or args of {place}.",
    ),
    (
        r"(?i:unrecognized|unknown) feature gate:? \"?(\w+)",
        "This version of it has no feature gate {0}.",
        "Remove {0} from the feature gates of {place}.",
    ),
    (
        r'no matches for kind "(\w+)" in (?:version|group) "([^"]+)"',
        "The cluster serves no {0} in {1}.",
        "Install the CRD of {0} from the release that {place} runs, or turn off the feature that needs it.",
    ),
    (
        r"(?:list of server APIs|API group resources): .*?([a-z0-9.-]+/v\w+): (?:stale|the server is currently unable)",
        "The aggregated API {0} does not answer, and that fails its discovery of all APIs.",
        "Repair the server behind the APIService of {0}, or delete that APIService if its product is gone.",
    ),
    (
        r"(?:list|watch) \*?([\w./]+): .*could not find the requested resource|(CRD) doesn't exist",
        "The cluster does not serve an API that it needs ({0}).",
        "Install the CRDs of the release that {place} runs, or run a release that suits this version of Kubernetes.",
    ),
    (
        r"Loop \(.*\) detected",
        "It forwards queries to itself.",
        "Point `forward` in the Corefile, or the kubelet's resolvConf, at a real upstream server.",
    ),
    (
        r"Corefile:(\d+) - Error during parsing|^plugin/(\w+): ",
        "Its Corefile is not valid.",
        "Correct the line of the Corefile that the error names, in {config}.",
    ),
)
# These leave more than one reading.
SUGGESTING = (
    (
        r"yaml: |json: |strict decoding|cannot unmarshal|invalid character"
        r"|(?i:(pars|invalid|validat)\w* .{0,20}config)",
        "It cannot use its configuration.",
        "Correct what the error names, in {config}.",
    ),
    (
        r"open (\S+\.(?:crt|key|pem)): no such file|(tls): (?:failed to find|private key does not match)",
        "Its certificate is missing or not valid ({0}).",
        "Put a certificate and its key in the Secret that {place} mounts, or repair what issues them.",
    ),
    (
        r"serviceaccount/token: no such file|must be logged in|\bUnauthorized$|provide credentials",
        "It has no token that the API server accepts.",
        "Let the service account of {place} exist and mount its token, and restart it, so that it gets a new one.",
    ),
    (
        r"cannot set blockOwnerDeletion",
        "It may not update the finalizers of its jobs.",
        "Give the service account of {place} the verb update on the finalizers of each kind that it runs.",
    ),
    (
        r"listen \w+ \S*:(\d+): bind: address already in use",
        "Another process has its port {0}.",
        "Stop the process that has the port {0}, or give {place} another port.",
    ),
    (
        r"(?i:inotify|watcher).*(?:too many open files|no space left)",
        "Its node has run out of inotify instances or watches.",
        "Raise fs.inotify.max_user_instances and fs.inotify.max_user_watches on that node.",
    ),
    (
        r"pod cidr not assigned",
        "Its node has no pod range.",
        "Start kube-controller-manager with --allocate-node-cidrs=true and a --cluster-cidr with room for the node.",
    ),
    (
        r"br_netfilter|bridge-nf-call-iptables: no such file",
        "Its node lacks the kernel module br_netfilter.",
        "Run `modprobe br_netfilter` on that node, and list the module in /etc/modules-load.d.",
    ),
    (
        r"(?i)(?:find any valid|get default|find) interface",
        "It finds no network interface to use.",
        "Name an interface that the node has in {place}, or give the node a default route.",
    ),
    (
        r"no space left on device",
        "Its volume or its node's disk is full.",
        "Free or enlarge the volume to which {place} writes.",
    ),
    (
        r"(/\S+): (?:permission denied|read-only file system)",
        "It may not use {0}.",
        "Mount a writable volume at {0} in {place}, or give it the runAsUser and fsGroup that own that path.",
    ),
    (
        r"operation not permitted|bind: permission denied",
        "It lacks a privilege.",
        "Give {place} back the capabilities, or the privileged mode, that its release asks for.",
    ),
    (r"lookup (\S+?)(?: on \S+)?: ", "It cannot resolve {0}.", "Correct that name in {place}, or its dnsPolicy."),
    (
        r"dial tcp (\S+): ",
        "It cannot connect to {0}.",
        "Let its pods reach {0}, through any firewall or policy, or correct that address in {place}.",
    ),
    (
        r"leader ?election lost",
        "It could not renew its leader lease in time.",
        "Give {place} more CPU or a longer lease, and relieve the API server if that is slow.",
    ),
    (
        r"^panic: ",
        "That is a bug in it, which one object or setting may bring out.",
        "Undo the last change to {place} or to the objects that it reads, or run a release that has the bug mended.",
    ),
)


class Reading(NamedTuple):
    error: str
    cause: str
    fix: str
    is_proved: bool


def read_errors(errors: Iterable[str], *, place: str, config: str) -> Reading | None:
    """Of the first that we know. `place` names the workload, and `config` where its configuration is."""
    for error in errors:
        for pattern, cause, fix in (*PROVING, *SUGGESTING):
            if found := re.search(pattern, error):
                groups = [each for each in found.groups() if each]
                return Reading(
                    error=error,
                    cause=cause.format(*groups),
                    fix=fix.format(*groups, place=place, config=config),
                    is_proved=(pattern, cause, fix) in PROVING,
                )
    return None
