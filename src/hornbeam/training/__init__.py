"""Training through the native interface: `train` and `cv`."""

from hornbeam.training.cross_validation import CVPack, CVResult, cv
from hornbeam.training.loop import train

__all__ = ["CVPack", "CVResult", "cv", "train"]
