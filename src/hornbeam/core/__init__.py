"""`Booster` and the matrices, under the module name that XGBoost gives them."""

from hornbeam.core.booster import Booster
from hornbeam.data.matrix import DMatrix, QuantileDMatrix
from hornbeam.errors import XGBoostError
from hornbeam.external.iterator import DataIter
from hornbeam.external.matrix import ExtMemQuantileDMatrix
from hornbeam.interop import build_info

__all__ = [
    "Booster",
    "DMatrix",
    "DataIter",
    "ExtMemQuantileDMatrix",
    "QuantileDMatrix",
    "XGBoostError",
    "build_info",
]
