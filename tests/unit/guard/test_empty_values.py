from seatrial import workloads
from seatrial.checks.guard.mutation import mutate

POD = {"volumes": [{"name": "a", "emptyDir": {}}], "nodeSelector": {"value": ""}}


def train_job(trainer, pod=POD):
    return {**workloads.TRAIN_JOB.header, "spec": {"trainer": trainer, "runtimePatches": [{"spec": pod}]}}


def patched(job, old=None):
    return {each["path"]: each["value"] for each in mutate({"object": job, "oldObject": old}).patch}


def test_only_what_means_nothing_is_dropped():
    mounts = [{"name": "a", "readOnly": False}, {"name": "b", "readOnly": True}]
    job = train_job({"args": [], "env": [{"name": "A", "value": ""}]}, POD | {"containers": [{"volumeMounts": mounts}]})
    assert patched(job) == {
        "/spec/trainer": {"env": [{"name": "A"}]},
        "/spec/runtimePatches": [{"spec": POD | {"containers": [{"volumeMounts": [{"name": "a"}, mounts[1]]}]}}],
    }
    assert patched(train_job({"numNodes": 2})) == {}


def test_an_update_is_cleaned_only_if_the_stored_job_was():
    written = train_job({"env": []})
    assert patched(written, train_job({})) == {"/spec/trainer": {}}
    assert patched(written, written) == {}
