"""`seatrial watch`, when a stack installs it. We publish no image, so the stack names one."""

NAME = NAMESPACE = "seatrial-watch"
METRICS_PORT = 9464
EVIDENCE_CLAIM = "seatrial-evidence"
