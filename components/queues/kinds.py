"""Kueue's own kinds, and the kinds of job that it queues."""

from seatrial import workloads
from seatrial.kube import Resource
from seatrial.products.kueue import API_VERSION
from seatrial.settings import Settings

CLUSTER_QUEUES = Resource(API_VERSION, "ClusterQueue", "clusterqueues")
COHORTS = Resource(API_VERSION, "Cohort", "cohorts")
FLAVORS = Resource(API_VERSION, "ResourceFlavor", "resourceflavors")
LOCAL_QUEUES = Resource(API_VERSION, "LocalQueue", "localqueues")
PRIORITY_CLASSES = Resource(API_VERSION, "WorkloadPriorityClass", "workloadpriorityclasses")
WORKLOADS = Resource(API_VERSION, "Workload", "workloads")
# What a stack declares, each before what it refers to.
DECLARED = (LOCAL_QUEUES, CLUSTER_QUEUES, COHORTS, FLAVORS, PRIORITY_CLASSES)
# Kueue has no integration for these, so their pods are queued one by one.
UNKNOWN_TO_KUEUE = (workloads.MPI_V1, workloads.ADAPTDL)


def queued(settings: Settings) -> list[Resource]:
    """The kinds of job that are admitted whole."""
    kinds = (workloads.BATCH_JOB, *settings.operators.kinds())
    return [Resource.of(kind) for kind in kinds if kind not in UNKNOWN_TO_KUEUE]
