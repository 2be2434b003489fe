"""Each training operator, as the table from which `Controller` installs it."""

from collections.abc import Callable

from seatrial.components.controller import ControllerSpec
from seatrial.components.operators import adaptdl, jobset, kuberay, mpi, trainer, training
from seatrial.settings import Settings

# By their names in the settings. Trainer comes after JobSet, whose CRD it needs.
SPECS: dict[str, Callable[[Settings], ControllerSpec]] = {
    "trainingOperator": training.spec,
    "jobset": jobset.spec,
    "trainer": trainer.spec,
    "mpi": mpi.spec,
    "adaptdl": adaptdl.spec,
    "kuberay": kuberay.spec,
}
