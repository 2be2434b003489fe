"""Our admission webhook on training jobs. It runs as a zipapp on a stock Python image: standard library only."""

MODULES = ("seatrial.admission", "seatrial.jobs", __name__)
MAIN = f"{__name__}.mutation"
