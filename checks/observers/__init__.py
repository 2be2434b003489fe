"""Observers are the only code that touches the cluster. Each returns plain JSON, and judges nothing."""
