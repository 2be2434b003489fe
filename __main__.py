"""The Pulumi program. A stack's settings are in stacks/."""

import pulumi

from seatrial.components import TrainingPlatform, stack_settings

platform = TrainingPlatform("platform", stack_settings())
pulumi.export("namespaces", platform.namespaces)
pulumi.export("registry", platform.registry)
pulumi.export("storageClass", platform.storage_class)
