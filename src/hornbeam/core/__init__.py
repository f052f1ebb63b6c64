"""`Booster` and the matrices, under the module name that XGBoost gives them."""

from hornbeam.core.booster import Booster
from hornbeam.data.features import Categories
from hornbeam.errors import XGBoostError
from hornbeam.external.iterator import DataIter
from hornbeam.interop import build_info
from hornbeam.matrix.dmatrix import DMatrix
from hornbeam.matrix.quantile import ExtMemQuantileDMatrix, QuantileDMatrix

__all__ = [
    "Booster",
    "Categories",
    "DMatrix",
    "DataIter",
    "ExtMemQuantileDMatrix",
    "QuantileDMatrix",
    "XGBoostError",
    "build_info",
]
