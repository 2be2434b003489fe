"""A real Kubernetes cluster on one Linux machine, in namespaces."""
