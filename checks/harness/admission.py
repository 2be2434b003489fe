"""The one way by which our objects reach a namespace, for real or in a dry run."""

import re
import threading
from contextlib import suppress

from seatrial.checks.harness import policies, queue_room
from seatrial.checks.harness.fitting import fitted
from seatrial.checks.harness.limits import Limit, Limited, met
from seatrial.checks.harness.pod_specs import ANYWHERE, given_tolerations, on_one_of
from seatrial.checks.harness.site import Site, read_site
from seatrial.kube import ADMISSION_POLICIES, PODS, Kube, Object, Refused
from seatrial.kube.objects import labels_of
from seatrial.names import KUEUE_LABEL
from seatrial.settings import Settings
from seatrial.workloads import OPERATOR_KINDS
from seatrial.workloads.records import state_by_conditions

QUEUED_KINDS = {PODS.kind, "Job", *(kind.kind for kind in OPERATOR_KINDS)}


class Admission:
    def __init__(self, kube: Kube, namespace: str, settings: Settings, limits: list[Limit]) -> None:
        self._kube = kube
        self._namespace = namespace
        self._settings = settings
        self._limits = limits
        self._lock = threading.Lock()
        self._site: Site | None = None
        self.limit_on_pods: Limit | None = None  # once a policy has refused one

    @property
    def site(self) -> Site:
        with self._lock:
            self._site = self._site or read_site(self._kube, self._namespace)
            return self._site

    def create(self, body: Object, *, is_optional: bool = False, **options: bool) -> Object:
        """Fits the object to the site, and raises `Limited` if a policy or a queue keeps it out all the same.

        For one that we can do without, the API server's own refusal is raised. `options` are those of `Kube.create`.
        """
        body = fitted(body, self.site, self._settings.check)
        try:
            if body["kind"] in QUEUED_KINDS:
                may_wait = is_optional or options.get("dry_run", False)
                if (queue := self._enqueue(body, may_wait=may_wait)) and not may_wait:
                    queue_room.require_room(self._kube, self._namespace, queue, body)
            return self._send(body, **options)
        except Refused as refusal:
            if is_optional or not (limit := policies.limit_in(str(refusal))):
                raise
            if body["kind"] == PODS.kind:
                self.limit_on_pods = limit
            raise self.limited_by(limit) from None

    def limited_by(self, limit: Limit) -> Limited:
        """The message of a ValidatingAdmissionPolicy is free text, so its expression may say more."""
        named = re.search(policies.ADMISSION_POLICY, limit["said"])
        if named and (not limit["flags"] or " NAME=" in str(limit["flags"])):
            with suppress(Refused):
                policy = self._kube.find(ADMISSION_POLICIES, named[1]) or {"spec": {}}
                rules = (
                    each for each in policy["spec"].get("validations", []) if each.get("message", "") in limit["said"]
                )
                limit["flags"] = policies.flags_for(" ".join(each["expression"] for each in rules)) or limit["flags"]
        return met(self._limits, limit)

    def _send(self, body: Object, **options: bool) -> Object:
        """A probe names its node and tolerates every taint. Where either is forbidden, it does without."""
        given = given_tolerations(self._settings)
        while True:
            try:
                return self._kube.create(body, **options)
            except Refused as refusal:
                spec = body["spec"] if body["kind"] == PODS.kind else {}
                if "nodeName" in spec and "nodeName" in str(refusal):
                    _leave_to_scheduler(spec)
                elif spec.get("tolerations") == ANYWHERE != given and "tolerat" in str(refusal).lower():
                    spec["tolerations"] = given
                else:
                    raise

    def _enqueue(self, body: Object, *, may_wait: bool) -> str:
        """Names a queue if Kueue would else hold the object for ever. A job always gets the one that was asked for.

        Returns the queue in which the object will wait, if any.
        """
        if KUEUE_LABEL in labels_of(body):
            return labels_of(body)[KUEUE_LABEL]
        queue, queues = self._settings.check.queue, self.site.queues
        is_trial = body["kind"] not in (PODS.kind, "Job")
        if not (queue and is_trial):
            is_held, given = self._as_kueue_sees(body) if queues is not None else (False, "")
            if given or not is_held:
                return given if is_held else ""
        if not queue and queues and len(queues) == 1:
            queue = queues[0]
        if queue and (not queues or queue in queues):
            body["metadata"]["labels"] = labels_of(body) | {KUEUE_LABEL: queue}
            return queue
        if not may_wait:
            cause = f"{self._namespace} has no queue {queue}" if queue else "Kueue holds all that names no queue"
            said = f"the LocalQueues that we see in {self._namespace}: {', '.join(queues or ['none'])}"
            raise met(self._limits, {"cause": cause, "said": said, "flags": ["--queue NAME"]})
        return ""

    def _as_kueue_sees(self, body: Object) -> tuple[bool, str]:
        """By a dry run: whether it is held, and the queue that Kueue gives it, as where there is a default one."""
        spec = {key: value for key, value in body["spec"].items() if key != "nodeName"}
        try:
            admitted = self._kube.create({**body, "spec": spec}, dry_run=True)
        except Refused as refusal:
            return KUEUE_LABEL in str(refusal), ""  # any other refusal comes again, of the real request
        spec = admitted["spec"]
        is_gated = any(gate["name"].startswith("kueue.") for gate in spec.get("schedulingGates", []))
        return is_gated or state_by_conditions(admitted) == "suspended", labels_of(admitted).get(KUEUE_LABEL, "")


def _leave_to_scheduler(spec: Object) -> None:
    """A queue's gate cannot go with nodeName. No autoscaler can add a node of this name."""
    spec["affinity"] = {"nodeAffinity": on_one_of([spec.pop("nodeName")])}
