"""Our admission webhook on training jobs. It runs as a zipapp on a stock Python image: standard library only."""

_OF_CORE = ("admission", "devices", "errors", "launch", "launchers", "meshes", "names", "quantities", "workloads")
_OF_CHECKS = ("engine.links", "engine.rule", "report.origin", "report.results", "report.wording", "spec")
MODULES = (*(f"seatrial.{name}" for name in _OF_CORE), *(f"seatrial.checks.{name}" for name in _OF_CHECKS), __name__)
MAIN = f"{__name__}.mutation"
