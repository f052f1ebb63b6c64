"""`Booster` and the matrices, under the module name that XGBoost gives them."""

from hornbeam.core.booster import Booster
from hornbeam.data.matrix import DMatrix, QuantileDMatrix
from hornbeam.errors import XGBoostError

__all__ = ["Booster", "DMatrix", "QuantileDMatrix", "XGBoostError"]
