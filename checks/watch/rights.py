"""The rights that `watch` needs, beside those of `why` with no --probe."""

from seatrial import workloads
from seatrial.checks.engine.rights import CLUSTER, TEAMS, Right, on_kinds
from seatrial.kube import VOLCANO_GROUPS

# Without -n it lists and watches across the cluster, so those of TEAMS must then be granted in a ClusterRole.
TO_WATCH = (
    Right(where=TEAMS, resources="events pods resourcequotas services", verbs="list watch"),
    Right(where=TEAMS, resources="events", verbs="create patch"),
    Right(where=TEAMS, group="networking.k8s.io", resources="networkpolicies", verbs="list watch"),
    Right(where=TEAMS, group="kueue.x-k8s.io", resources="workloads", verbs="list watch"),
    *on_kinds([*workloads.KINDS, VOLCANO_GROUPS], verbs="list watch"),
    Right(where=CLUSTER, resources="nodes pods", verbs="list watch"),
)
