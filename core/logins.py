"""The service account behind a team's short-lived logins."""

# Not the team's own namespace. There, a holder could get a token with no end from a Secret, or new ones from a pod.
NAMESPACE = "kube-public"


def account_of(team: str) -> str:
    return f"seatrial-login-{team}"
