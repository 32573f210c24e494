"""The trackers that are measured. To add one, subclass `Peer` and list it here."""

from .aim import Aim
from .base import Contender
from .mlflow import MLflow
from .tensorboard import TensorBoard
from .trackio import Trackio
from .trainboard import Trainboard

__all__ = ["CONTENDERS", "Trackio", "Trainboard"]

# The closest rivals run straight after Trainboard, while the machine is most likely the same.
CONTENDERS: dict[str, type[Contender]] = {kind.name: kind for kind in (Trainboard, Trackio, TensorBoard, Aim, MLflow)}
