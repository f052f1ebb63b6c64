"""Training through the native interface: `train` and `cv`."""

from hornbeam.training.cross_validation import CVResult, cv
from hornbeam.training.fold_models import CVPack
from hornbeam.training.single import train

__all__ = ["CVPack", "CVResult", "cv", "train"]
