"""The processes that run inside the lab's namespaces. They use the standard library alone."""
