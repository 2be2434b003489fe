"""Pulumi components: the whole platform, and each of its parts."""

from seatrial.components.config import stack_settings
from seatrial.components.platform import TrainingPlatform

__all__ = ["TrainingPlatform", "stack_settings"]
