"""Kueue, which holds each job back until its team's queue has room for all of it."""

from seatrial.products.product import Product, image, on_github

VERSION = "v0.17.8"
IMAGE = image("registry.k8s.io/kueue/kueue", VERSION)
GROUP = "kueue.x-k8s.io"
API_VERSION = f"{GROUP}/v1beta2"
CRDS = [
    on_github("kubernetes-sigs/kueue", VERSION, f"config/components/crd/bases/{GROUP}_{plural}.yaml", sha256)
    for plural, sha256 in {
        "admissionchecks": "312793990d5108ce9a4de194c493708516cb59f6f7cf0a558d51890911059dbb",
        "clusterqueues": "666f5466bf85ace8c494a9a790ba87c4c18ddf3ab3eb9f18c878927d396869f3",
        "cohorts": "25fce81a539c3c22a031a501c3c9382f763221016f624c7e227eb47d3abb6f59",
        "localqueues": "dd10ef8d3578e7212fa52763549e7b6be0949793a5b924495fcd293330109fed",
        "multikueueclusters": "45d7b81f34f383c214d3395cf771b49bf1ba0964734e69d7b8d02f992d60ebf8",
        "multikueueconfigs": "af4c24fe9418749448001179df67e273f3256f08aa6aabb07215b7c3c5a8bd98",
        "provisioningrequestconfigs": "9dbc797939057426497189e0fd394d987526ab140d89a23e6802793efbaf118e",
        "resourceflavors": "19e339c47e9ca3fa2c9eeddd27715a512f765c4794ed859733408a9715720173",
        "topologies": "0debce5049a3931db15c99d8acddb0cc509c24fedc98f0bb0235095f7092fc11",
        "workloadpriorityclasses": "b6c089d45938adf9afd21da05a6c613f29408989aa66afc09db189eb724db5a3",
        "workloads": "75ea8518856e1518b5554aa3f1414191c6fa0c8db7a99df48a1408c7796ef162",
    }.items()
]

QUEUE_LABEL = f"{GROUP}/queue-name"
PRIORITY_LABEL = f"{GROUP}/priority-class"
MANAGED_LABEL = f"{GROUP}/managed"  # on a pod that is queued by itself
DEFAULT_QUEUE = "default"  # Kueue gives a job that names no queue to the LocalQueue of this name
# What a stack calls its own objects. A team's ClusterQueue has the team's name.
COHORT = FLAVOR = "seatrial"
PRIORITIES = {"low": -100, "normal": 0, "high": 100}  # a job that names none has 0

PRODUCT = Product(
    title="Kueue",
    namespace="kueue-system",
    workload_pattern=r"^kueue(-controller-manager)?$",
    images=[IMAGE],
    crds=CRDS,
)
