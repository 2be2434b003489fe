"""Your provider makes every object. seatrial reads the cluster by itself, and refuses if the two are not the same."""

import pulumi
import pulumi_kubernetes

from seatrial import Settings, TrainingPlatform

context = pulumi.Config().get("context")
provider = pulumi_kubernetes.Provider("cluster", context=context, upsert_existing_objects=True)
settings = Settings.parse({"cluster": {"context": context}, "teams": {"speech": {"gpus": 2}}})

# Leave `only` out for every part that the settings install.
teams = TrainingPlatform("teams", settings, pulumi.ResourceOptions(providers=[provider]), only=["teams"])

pulumi_kubernetes.core.v1.ConfigMap(
    "datasets",
    metadata={"name": "datasets", "namespace": teams.namespaces[0]},
    data={"speech": "/data/speech"},
    opts=pulumi.ResourceOptions(provider=provider),
)
