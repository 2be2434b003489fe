"""Our objects are changed to meet what a site demands."""

import pytest

from seatrial.checks.harness.fitting import fitted
from seatrial.checks.harness.patience import Patience
from seatrial.checks.harness.pod_specs import USER, probe_pod
from seatrial.checks.harness.site import GROUP_RANGE, UID_RANGE, Site
from seatrial.checks.operator import trial_jobs
from seatrial.checks.smoke import train_jobs
from seatrial.checks.smoke.runtimes import Runtime
from seatrial.quantities import quantity
from seatrial.settings import CheckSettings

NO_FLAGS = CheckSettings()


def pod():
    spec = probe_pod("run", "python", "serve", {}, Patience()) | {"affinity": {}, "tolerations": []}
    return {"metadata": {"labels": {"own": "label"}}, "spec": spec}


def amounts(resource, **site):
    resources = fitted(pod(), Site(**site), NO_FLAGS)["spec"]["containers"][0]["resources"]
    return quantity(resources["requests"][resource]), quantity(resources["limits"][resource])


def test_a_site_that_demands_nothing_changes_nothing():
    assert fitted(pod(), Site(), NO_FLAGS) == pod()


@pytest.mark.parametrize("resource", ["cpu", "memory", "ephemeral-storage"])
@pytest.mark.parametrize("ratio", [None, "1", "1.5", "3", "1000"])
@pytest.mark.parametrize("bounds", [(None, None), (0, None), (1, None), (None, 0), (0, 0), (0, 1), (1, 2)])
def test_amounts_lie_within_any_limit_range(resource, ratio, bounds):
    sizes = ("50m", "2", "8") if resource == "cpu" else ("100Mi", "1G", "8Gi")
    least, most = (None if each is None else sizes[each] for each in bounds)
    given = {"min": least, "max": most, "maxLimitRequestRatio": ratio}
    entry = {key: {resource: value} for key, value in given.items() if value} | {"default": {resource: "1"}}
    request, limit = amounts(resource, ranges=[entry])
    assert quantity(least or 0) <= request <= limit <= quantity(most or "1E")
    assert limit / request <= quantity(ratio or "1E")


def test_a_ratio_lowers_the_limit_before_it_raises_the_request():
    assert amounts("cpu", ranges=[{"maxLimitRequestRatio": {"cpu": "1"}}]) == (0.25, 0.25)


def test_a_quota_gets_the_amounts_that_it_counts_and_small_ones():
    assert amounts("cpu", counted={"requests.cpu"}) == (0.01, 1)
    assert amounts("cpu", counted={"limits.cpu"}) == (0.01, 0.25)
    assert all(amounts("ephemeral-storage", counted={"requests.ephemeral-storage"}))


def test_the_user_comes_from_the_range_of_openshift_and_root_stays_root():
    site = Site(annotations={UID_RANGE: "1000680000/10000", GROUP_RANGE: "5000-5999"})
    body = pod()
    body["spec"]["securityContext"]["fsGroup"] = USER
    body["spec"]["containers"][0]["securityContext"]["runAsUser"] = 0
    spec = fitted(body, site, NO_FLAGS)["spec"]
    assert (spec["securityContext"]["runAsUser"], spec["securityContext"]["fsGroup"]) == (1000680000, 5000)
    assert spec["containers"][0]["securityContext"]["runAsUser"] == 0


@pytest.mark.parametrize("kind", trial_jobs.TRIAL_KINDS, ids=lambda kind: kind.plural)
def test_every_kind_of_job_is_fitted_down_to_its_pods(kind):
    body = train_jobs.patching(Runtime(), pod()) if kind.uses_runtime else trial_jobs.body(kind, pod())
    site = Site(ranges=[{"min": {"cpu": "70m"}}], annotations={UID_RANGE: "1000/10"})
    flags = CheckSettings.of_flags(labels={"team": "a", "own": "other"}, annotations={"why": "x"}, pull_secret="login")
    job = fitted(body, site, flags)
    text = str(job)
    assert job["metadata"]["labels"]["team"] == "a"
    assert text.count("'team': 'a'") == text.count("'why': 'x'") == text.count("'template'") + 1
    assert text.count("'login'") == text.count("'own': 'label'") == text.count("'containers'")
    assert "'70m'" in text
    assert "'10m'" not in text
    assert str(USER) not in text


def test_a_pod_takes_no_gpu_that_a_limit_range_would_give_it():
    site, with_gpu = Site(ranges=[{"default": {"nvidia.com/gpu": "8"}}]), pod()
    with_gpu["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] = "1"
    containers = [fitted(each, site, NO_FLAGS)["spec"]["containers"][0] for each in (pod(), with_gpu)]
    assert [each["resources"]["limits"]["nvidia.com/gpu"] for each in containers] == ["0", "1"]
