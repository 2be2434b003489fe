"""What runs inside the probe pods, as a zipapp on a stock Python image.

Only the standard library and relative imports may be used here, apart from PyTorch in `train`, and Ray and NumPy in
`ray_train`.
"""

PORT = 23456  # PyTorch's rendezvous port: if a policy leaves a job one port, it is this one
RESULT_PREFIX = "seatrial-result "
PATIENCE_VARIABLE = "SEATRIAL_PROBE_PATIENCE"  # the factor of `--patience`, in a pod
POLICY_VARIABLE = "SEATRIAL_POLICY_SECONDS"  # for which a new pod may still be free of its network policies
POD_VARIABLE = "SEATRIAL_POD"  # the name of the pod, for a Ray actor
