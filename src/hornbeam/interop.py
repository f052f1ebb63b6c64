"""Two ways into tools that test for XGBoost's own classes: convert a model, or stand in for the package.

This is the only module that may import XGBoost, and it does so only to convert.
"""

import copy
import importlib
import json
import platform
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

from hornbeam.errors import XGBoostError

_MIRRORED = ("callback", "config", "core", "interpret", "objective", "plotting", "sklearn", "training")
_MIRRORED_ON_IMPORT = ("dask",)
_USE_DASK = "To train on a cluster, use `hornbeam.dask`; on Spark, open a saved model with XGBoost."
OUT_OF_SCOPE = ("RabitTracker", "collective", "federated", "spark", "tracker")


def why_absent(module: str, name: str) -> str:
    if name in OUT_OF_SCOPE:
        return f"Hornbeam does not support XGBoost's `{name}`. {_USE_DASK}"
    return f"module {module!r} has no attribute {name!r}"


def _interface_version() -> str:
    from hornbeam.formats.xgboost.settings import VERSION

    return ".".join(map(str, VERSION))


def build_info() -> dict[str, Any]:
    """XGBoost's feature flags, which are all off, and the versions of what compiles the kernels."""
    from importlib.metadata import version

    features = ("CUDA", "DLOPEN_NCCL", "FEDERATED", "NCCL", "OPENMP", "RMM", "THREADPOOL")
    flags = ["DEBUG", *(f"USE_{feature}" for feature in features)]
    return dict.fromkeys(flags, False) | {
        "HORNBEAM_VERSION": sys.modules["hornbeam"].__version__,
        "XGBOOST_INTERFACE": _interface_version(),
        "PYTHON_VERSION": platform.python_version(),
        **{f"{name.upper()}_VERSION": version(name) for name in ("llvmlite", "numba", "numpy")},
    }


# Converting


def _xgboost() -> Any:
    try:
        import xgboost
    except ImportError as error:
        raise ImportError(
            "`to_xgboost` needs XGBoost: `pip install xgboost`. Or call `hornbeam.alias_as_xgboost()`, "
            "after which tools take Hornbeam's models as they are."
        ) from error
    return xgboost


def convert_booster(booster: Any) -> Any:
    """An `xgboost.Booster` of the same model, with the parameters that XGBoost has."""
    xgboost = _xgboost()
    if isinstance(xgboost, _Mirror):
        return booster.copy()
    return _load(xgboost, booster)


def _load(xgboost: Any, booster: Any) -> Any:
    from hornbeam.formats import to_bytes

    is_old = tuple(map(int, xgboost.__version__.split(".")[:2])) < (3, 3)
    converted = xgboost.Booster({"nthread": booster.params.nthread})
    converted.load_model(bytearray(to_bytes(booster.model, marked=is_old)))
    configuration = json.loads(booster.save_config())
    configuration["learner"]["generic_param"]["device"] = "cpu"  # where the model ran
    # XGBoost drops the configuration of any other release, even one that differs only in its patch number.
    release = json.loads(converted.save_config())["version"]
    if release[:2] == configuration["version"][:2]:
        configuration["version"] = release
    converted.load_config(json.dumps(configuration))
    return converted


def convert_estimator(estimator: Any) -> Any:
    """The fitted XGBoost estimator of the same class, with the arguments that XGBoost has."""
    xgboost, booster = _xgboost(), estimator.get_booster().copy()
    if isinstance(xgboost, _Mirror):
        return copy.deepcopy(estimator)
    bases = (kind for kind in type(estimator).__mro__ if kind.__module__.startswith("hornbeam.sklearn."))
    name = next(kind.__name__ for kind in bases if kind.__name__.startswith("XGB"))
    converted, ours = getattr(xgboost, name)(), estimator.get_params()
    # Callbacks subclass ours. XGBoost reads constraints in fewer forms, and the booster has them already.
    left_out = {"callbacks", "monotone_constraints", "interaction_constraints", "device"}
    if not isinstance(ours.get("feature_types"), list | tuple):
        left_out.add("feature_types")
    shared = {key: ours[key] for key in converted.get_params().keys() & ours.keys() - left_out}
    converted.set_params(**shared | _as_configured(booster) | {"missing": _missing(estimator)})
    converted._Booster = _load(xgboost, booster)  # noqa: SLF001 (XGBoost has no other way to take a booster)
    if hasattr(estimator, "n_classes_"):
        converted.n_classes_ = max(estimator.n_classes_, 2)
    if hasattr(estimator, "evals_result_"):
        converted.evals_result_ = copy.deepcopy(estimator.evals_result_)
    return converted


def _missing(estimator: Any) -> float:
    named = estimator.missing is not None and estimator.missing == estimator.missing
    return float(estimator.missing if named else estimator.get_booster().model.schema.missing)


def _as_configured(booster: Any) -> dict[str, Any]:
    """The arguments that fitting resolved, in the forms that XGBoost's estimators take."""
    given, learner = booster.params.given, json.loads(booster.save_config())["learner"]
    trees = learner["gradient_booster"].get("tree_train_param", {})
    resolved = {
        key: trees[key] for key in ("monotone_constraints", "interaction_constraints") if key in trees
    }
    return (
        {key: value for key, value in resolved.items() if key in given}
        | {key: given[key] for key in ("quantile_alpha", "expectile_alpha") if key in given}
        | {"objective": booster.params.objective}
        | ({"num_class": given["num_class"]} if "num_class" in given else {})
    )


# Standing in


class _Mirror(ModuleType):
    """One of our modules under XGBoost's name. Patches, such as MLflow's of `train`, reach the original."""

    def __init__(self, name: str) -> None:
        original = importlib.import_module(name.replace("xgboost", "hornbeam", 1))
        super().__init__(name, original.__doc__)
        public = {key: getattr(original, key) for key in getattr(original, "__all__", ())}
        vars(self).update(public, __all__=list(public), __spec__=ModuleSpec(name, None), _original=original)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._original, name)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if not name.startswith("_") and not isinstance(value, ModuleType):
            setattr(self._original, name, value)


class _Submodules:
    """Imports `xgboost.dask` when it is asked for, and says why the others are absent."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, module = name.partition(".")
        if package == "xgboost" and module in OUT_OF_SCOPE:
            raise ModuleNotFoundError(why_absent(package, module), name=name)
        mirrored = package == "xgboost" and module in _MIRRORED_ON_IMPORT
        return ModuleSpec(name, self) if mirrored else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Mirror(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """The mirror is complete as made."""


def alias_as_xgboost() -> None:
    """Makes `import xgboost` give Hornbeam in this process. Call it before anything imports XGBoost."""
    present = sys.modules.get("xgboost")
    if isinstance(present, _Mirror):
        return
    if present is not None:
        raise XGBoostError(
            "XGBoost is already imported, and tools may hold its classes. Call `alias_as_xgboost()` before "
            "importing them, or convert the model with `to_xgboost()`."
        )
    package = _Mirror("xgboost")
    modules = {name: _Mirror(f"xgboost.{name}") for name in _MIRRORED}
    # Tools choose their code paths by this version. The empty path hides an installed XGBoost's modules.
    vars(package).update(modules, __version__=_interface_version(), __path__=[])
    # onnxmltools looks for this symbol, and never calls it, to learn whether dumps can be JSON.
    vars(modules["core"])["_LIB"] = SimpleNamespace(XGBoosterDumpModelEx=None)
    sys.modules.update({module.__name__: module for module in (package, *modules.values())})
    sys.meta_path.insert(0, _Submodules())
