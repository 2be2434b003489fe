"""The platform's own parts, diagnosed as workloads: why an operator, the DNS or a plugin fails at its work."""
