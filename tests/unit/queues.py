"""Kueue's objects, for made-up clusters and for the lab."""

GPU = "nvidia.com/gpu"
API = "kueue.x-k8s.io/v1beta2"


def kueue_object(kind, name, namespace=None, **fields):
    return {"apiVersion": API, "kind": kind, "metadata": {"name": name, "namespace": namespace}, **fields}


def gpus(nominal, **limits):
    return {"name": GPU, "nominalQuota": nominal, **{f"{key}Limit": value for key, value in limits.items()}}


def groups(flavors, others=()):
    """`flavors` gives each flavor's quota of GPUs. `others` are plentiful."""
    plenty = [{"name": name, "nominalQuota": "1Ti"} for name in others]
    listed = [{"name": name, "resources": [quota, *plenty]} for name, quota in flavors.items()]
    return [{"coveredResources": [GPU, *others], "flavors": listed}]


def cluster_queue(name, quota, cohort=None, *, used=0, others=(), status=(), **spec):
    flavors = {"any": quota} if "name" in quota else quota
    spec = {"namespaceSelector": {}, "resourceGroups": groups(flavors, others), **spec}
    if cohort:
        spec["cohortName"] = cohort
    reserved = [{"name": next(iter(flavors)), "resources": [{"name": GPU, "total": used}]}]
    return kueue_object("ClusterQueue", name, spec=spec, status={"flavorsReservation": reserved, **dict(status)})


def cohort(name, quota=None, parent=None):
    spec = {"resourceGroups": groups({"any": quota}) if quota else [], "parentName": parent}
    return kueue_object("Cohort", name, spec=spec)


def local_queue(name, namespace, target, status=(), **spec):
    return kueue_object("LocalQueue", name, namespace, spec={"clusterQueue": target, **spec}, status=dict(status))


def flavor(name, **spec):
    return kueue_object("ResourceFlavor", name, spec=spec)


def condition(type, status="True", reason="", message="", **more):
    return {"type": type, "status": status, "reason": reason, "message": message, **more}


def inactive(reason, message=""):
    return {"conditions": [condition("Active", "False", reason, message)]}
