"""The ways in which a call to the API server ends without a result."""

from seatrial.errors import SeatrialError


class KubeError(SeatrialError):
    exit_code = 3  # nothing was learnt about the cluster


class Unreachable(KubeError):
    """No answer, or none that accepted our credentials."""


class Refused(KubeError):
    """The API server answered with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Forbidden(Refused):
    pass


class Absent(Refused):
    pass
