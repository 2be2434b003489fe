"""Why the API server cannot pass an exec or a read of a log on to a kubelet."""

from collections import defaultdict
from collections.abc import Iterator

from seatrial.checks.cluster.api import API
from seatrial.checks.cluster.control_plane import CONTROL_PLANE
from seatrial.checks.engine.failures import FailedCall, checks_in
from seatrial.checks.engine.links import Loss, on_nodes
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.subjects import grouped, merged, where
from seatrial.checks.report.commands import kubectl
from seatrial.checks.report.known_messages import Known, first_match
from seatrial.checks.report.wording import at_most, listed

NO_CERTIFICATE = Known(
    pattern="remote error: tls: internal error",
    cause="the kubelet has no serving certificate",
    fix="Approve its request for one, which `kubectl get csr` lists, and run an approver for the next ones. Or set "
    "serverTLSBootstrap to false in the kubelet's settings on {where}.",
    confidence="likely",
)
# The first that matches counts.
ERRORS = (
    Known(
        pattern=r"Forbidden \(user=(?P<user>[^,]+),.*resource=nodes",
        cause="the API server's own user, {user}, has no right to nodes/proxy",
        fix="Bind the ClusterRole system:kubelet-api-admin to {user}. If that is system:anonymous, give the API server "
        "--kubelet-client-certificate and --kubelet-client-key instead.",
    ),
    Known(
        pattern="No agent available|konnectivity|failed to find session for client|proxy error from .* dialing",
        cause="the control plane's tunnel to the nodes is down",
        fix="Get konnectivity-agent, or the distribution's own agent, running on {where}, and let it reach the control "
        "plane (TCP 8132 for konnectivity).",
        confidence="likely",
    ),
    NO_CERTIFICATE,
    Known(
        pattern="x509: certificate has expired or is not yet valid",
        cause="the kubelet's serving certificate has expired, or a clock is wrong",
        fix="Correct the clock on {where}. If it is right, renew the kubelet's serving certificate, which is usually "
        "/var/lib/kubelet/pki/kubelet.crt, and restart the kubelet.",
    ),
    Known(
        pattern="x509: ",
        cause="the API server does not trust the kubelet's serving certificate",
        fix="Give the kubelet on {where} a certificate for the node's address, from the authority in the API server's "
        "--kubelet-certificate-authority: set serverTLSBootstrap to true, restart it, and approve its request.",
    ),
    Known(
        pattern="Unauthorized|provide credentials|does not accept the kubeconfig's credentials",
        cause="the kubelet does not accept the API server's client certificate",
        fix="Renew the API server's --kubelet-client-certificate if it has expired, and put its authority into "
        "authentication.x509.clientCAFile in the kubelet's settings on {where}. If your own login has just expired, "
        "renew that instead.",
        confidence="likely",
    ),
    Known(
        pattern="Debug endpoints are disabled",
        cause="the kubelet is set to serve neither",
        fix="Set enableDebuggingHandlers to true in the kubelet's settings on {where}, and restart it.",
    ),
    Known(
        pattern=r"dial tcp: lookup (?P<host>[\w.-]+)",
        cause="the control plane cannot resolve the node's name",
        fix="Put InternalIP first in the API server's --kubelet-preferred-address-types, or add {host} to its DNS.",
    ),
    Known(
        pattern=r"dial tcp \S+:(?P<port>\d+): .*connection refused",
        cause="connections to the kubelet's port {port} are refused",
        fix="Start the kubelet on {where}. If it runs, remove the firewall rule that rejects TCP {port} from the "
        "control plane, and make sure that its --node-ip is an address on which it listens.",
        confidence="likely",
    ),
    Known(
        pattern=r"dial tcp \S+:(?P<port>\d+): .*(timeout|timed out|no route to host|unreachable)",
        cause="the kubelet's port {port} is blocked from the control plane",
        fix="Allow TCP {port} from the control plane to {where}, in the node's firewall and in any security group. If "
        "the address in the evidence is the wrong one, set the kubelet's --node-ip.",
        confidence="likely",
    ),
    Known(
        pattern=r"pod does not exist|/containerLogs/.*could not find the requested resource|resource \( pods/log",
        cause="another machine answers at the node's address",
        fix="Set the kubelet's --node-ip on {where} to an address of its own that the control plane reaches.",
        confidence="likely",
    ),
)


@API.rule_on_failures("cluster.kubelet-unreachable")
def kubelet_unreachable(calls: list[FailedCall], snapshot: Snapshot) -> Iterator[Claim]:
    """The API server cannot reach or trust a kubelet, or is refused by it. Pods run, but exec and logs fail."""
    by_error: dict[Known, dict[str, list[FailedCall]]] = defaultdict(lambda: defaultdict(list))
    for call in calls:
        if call.node and (error := first_match(ERRORS, call.message)):
            by_error[error][call.node].append(call)
    probed = {node for observation in snapshot.checks.values() for node in observation.seen.get("probed", [])}
    claims = []
    for error, by_node in by_error.items():
        records = [{"node": node} for node in by_node]
        for subject, own in grouped(records, [*probed, *by_node]).items():
            claims.append(_claim(subject, error, {each["node"]: by_node[each["node"]] for each in own}, snapshot))
    yield from merged(claims, snapshot)


def _claim(subject: str, error: Known, by_node: dict[str, list[FailedCall]], snapshot: Snapshot) -> Claim:
    messages = [calls[0].message for calls in by_node.values()]
    reading = error.read(messages[0], where=where(subject))
    evidence, fix, confidence = at_most(messages, 3), reading.fix, error.confidence
    seen = CONTROL_PLANE.seen(snapshot)
    requests = [seen["unsigned"][node] for node in by_node if node in seen["unsigned"]] if seen else []
    if error is NO_CERTIFICATE and requests:
        evidence.append(f"nobody has approved the certificate request {listed(requests)}")
        approve = kubectl("certificate", "approve", requests[0])
        fix = f"Make sure that each request is the node's own, and approve it, as in `{approve}`. Run an approver too."
        confidence = "certain"
    return Claim(
        subject=subject,
        summary=f"Exec and logs fail on {where(subject)}: {reading.cause}.",
        evidence=evidence,
        fix=fix,
        confidence=confidence,
        takes=[Loss.KUBELET_ACCESS],
        lacks=on_nodes(by_node, Loss.KUBELET, Loss.KUBELET_ACCESS),
        node_count=len(by_node),
        merge_key=error.cause,
        checks=checks_in(call for calls in by_node.values() for call in calls),
    )
