"""The least rights that `why` needs, beside those of the platform's checks that it runs."""

from seatrial import workloads
from seatrial.checks.engine.rights import CLUSTER, TEAMS, Right, on_kinds
from seatrial.kube import CLUSTER_RUNTIMES, DEPLOYMENTS, REPLICA_SETS, RUNTIMES, VOLCANO_GROUPS

# To hold a job against the most that its queue could give. None of these names a job.
TO_READ_KUEUE = (
    Right(where=TEAMS, group="kueue.x-k8s.io", resources="localqueues", verbs="list"),
    Right(where=CLUSTER, group="kueue.x-k8s.io", resources="clusterqueues cohorts resourceflavors", verbs="list"),
)
TO_READ_QUEUES = (
    *TO_READ_KUEUE,
    Right(where=CLUSTER, group="kueue.x-k8s.io", resources="workloadpriorityclasses", verbs="list"),
    Right(where=CLUSTER, group=VOLCANO_GROUPS.group, resources="queues", verbs="list"),
)
# To read live jobs.
TO_DIAGNOSE = (
    *TO_READ_QUEUES,
    Right(where=TEAMS, resources="events pods resourcequotas serviceaccounts services", verbs="list"),
    Right(where=TEAMS, resources="namespaces persistentvolumeclaims pods pods/log", verbs="get"),
    Right(where=CLUSTER, group="storage.k8s.io", resources="storageclasses", verbs="list"),
    Right(where=TEAMS, group="networking.k8s.io", resources="networkpolicies", verbs="list"),
    Right(where=TEAMS, group="kueue.x-k8s.io", resources="workloads", verbs="list"),
    Right(where="kube-system", resources="services", verbs="list"),  # to find the DNS server
    *on_kinds([*workloads.KINDS, DEPLOYMENTS, REPLICA_SETS], verbs="get list"),
    *on_kinds([VOLCANO_GROUPS, *workloads.UNREAD_KINDS], verbs="list"),
)
# For `why -f` and `lint`. A dry run needs the right to create the object for real.
TO_SUBMIT = (
    *TO_READ_QUEUES,
    Right(where=CLUSTER, resources="nodes pods", verbs="list"),
    Right(where=CLUSTER, group=CLUSTER_RUNTIMES.group, resources=CLUSTER_RUNTIMES.plural, verbs="get"),
    *on_kinds([RUNTIMES], verbs="get"),
    Right(where=TEAMS, resources="namespaces", verbs="get"),
    Right(where=TEAMS, resources="resourcequotas services", verbs="list"),
    Right(where=TEAMS, resources="persistentvolumeclaims", verbs="get list"),
    Right(where=TEAMS, resources="pods", verbs="create"),
    *on_kinds(workloads.KINDS, verbs="create"),
)
# For `why --probe`.
TO_ASK_NCCL = (Right(where=TEAMS, resources="pods/portforward", verbs="create get"),)
TO_LOOK_INSIDE = (Right(where=TEAMS, resources="pods/exec", verbs="create get"),)
