"""A stand-in for Istio, since the lab cannot run Envoy. It injects as Istio does, and peers really hang behind it."""
