"""Each public name, member and argument of XGBoost is ours too, or docs/migrating.md says that it is not."""

import importlib
import inspect
import re
from pathlib import Path

import pytest
from support import oracle

import hornbeam
from hornbeam.objectives import OBJECTIVES

MODULES = ["", ".core", ".sklearn", ".training", ".callback", ".interpret", ".plotting"]
MODULES += [".config", ".dask"]
PAGE = (Path(__file__).parents[2] / "docs" / "migrating.md").read_text()
LISTED = set(re.findall(r"`([^`]+)`", PAGE.partition("## Unsupported")[2]))
LISTED |= set(re.findall(r"`(\w+\.\w+\(\w+=\w+\))`", PAGE))  # a default that differs
SET_BY_THE_CONSTRUCTOR = {("QuantileDMatrix", "ref"), ("ExtMemQuantileDMatrix", "ref")}
BY_POSITION = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def public(module):
    """What a module exports, and the functions and classes that it defines."""
    own = [
        name
        for name, value in vars(module).items()
        if (inspect.isfunction(value) or inspect.isclass(value)) and value.__module__ == module.__name__
    ]
    return sorted(name for name in {*own, *getattr(module, "__all__", ())} if not name.startswith("_"))


def signature_gaps(name, theirs, ours):
    try:
        wanted, have = (inspect.signature(each).parameters for each in (theirs, ours))
    except TypeError, ValueError:  # not a function
        return
    if inspect.isclass(ours) and any(each.kind is each.VAR_KEYWORD for each in have.values()):
        have = dict(inspect.signature(ours.__base__.__init__).parameters) | dict(have)  # they are passed on
    for argument in wanted.values():
        if argument.kind in (argument.VAR_KEYWORD, argument.VAR_POSITIONAL):
            # A constructor's `**kwargs` may be spelt out; test_compatibility.py compares those.
            if not inspect.isclass(theirs) and all(each.kind is not argument.kind for each in have.values()):
                yield f"{name}(**{argument.name})"
        elif argument.name not in have:
            yield f"{name}({argument.name})"
        elif not same_default(argument.default, have[argument.name].default):
            yield f"{name}({argument.name}={argument.default!r})"
    first, ours_first = (
        [key for key, each in inspect.signature(side).parameters.items() if each.kind in BY_POSITION]
        for side in (theirs, ours)
    )
    if set(first) <= have.keys() and first != ours_first[: len(first)]:
        yield f"{name}({', '.join(first)})"


def same_default(theirs, ours):
    unset = theirs is inspect.Parameter.empty or inspect.isfunction(theirs)
    return unset or theirs == ours or repr(theirs) == repr(ours)


def gaps(theirs, ours):
    for name in public(theirs):
        if not hasattr(ours, name):
            yield name
            continue
        wanted, have = getattr(theirs, name), getattr(ours, name)
        yield from signature_gaps(name, wanted, have)
        for member in dir(wanted) if inspect.isclass(wanted) else ():
            if member.startswith("_") or (name, member) in SET_BY_THE_CONSTRUCTOR:
                continue
            if not hasattr(have, member):
                yield f"{name}.{member}"
            else:
                yield from signature_gaps(f"{name}.{member}", getattr(wanted, member), getattr(have, member))


@pytest.mark.parametrize("suffix", MODULES)
def test_what_we_lack_is_listed(suffix):
    oracle()
    theirs, ours = (importlib.import_module(package + suffix) for package in ("xgboost", "hornbeam"))
    assert public(theirs)
    assert sorted(set(gaps(theirs, ours)) - LISTED) == []


def test_the_walk_finds_each_kind_of_gap():
    class Theirs:
        __name__, __all__ = "theirs", ("Model", "absent")
        absent = None

        class Model:
            def fit(self, X, y, weight=None, rounds=10): ...
            def predict(self, X, margin=False): ...
            def score(self): ...

    class Ours:
        class Model:
            def fit(self, X, y, rounds=5): ...
            def predict(self, margin=False, X=None): ...

    assert set(gaps(Theirs(), Ours)) == {
        "absent",
        "Model.fit(weight)",
        "Model.fit(rounds=10)",
        "Model.predict(self, X, margin)",
        "Model.score",
    }


def test_a_quantile_matrix_tells_its_reference():
    train = hornbeam.QuantileDMatrix([[1.0], [2.0]])
    assert (train.ref, hornbeam.QuantileDMatrix([[1.0]], ref=train).ref) == (None, train)


@pytest.mark.parametrize("name", ["RabitTracker", "collective", "federated", "spark", "tracker"])
def test_names_out_of_scope_say_so(name):
    assert name in LISTED
    with pytest.raises(AttributeError, match=f"does not support XGBoost's `{name}`"):
        getattr(hornbeam, name)


@pytest.mark.parametrize(
    ("params", "name"),
    [
        ({"tree_method": "gpu_hist"}, "tree_method"),
        ({"gpu_id": 0}, "gpu_id"),
        ({"device": "sycl"}, "device"),
        ({"updater": "grow_gpu_hist"}, "updater"),
    ],
)
def test_unsupported_options_raise_by_name(params, name):
    with pytest.raises(ValueError, match=f"`{name}`"):
        hornbeam.Booster(params)


def test_build_info_has_xgboosts_flags():
    flags = {key for key in oracle().build_info() if key.startswith("USE_")}
    info = hornbeam.build_info()
    assert {key: info[key] for key in flags} == dict.fromkeys(flags, False)
    assert info["HORNBEAM_VERSION"] == hornbeam.__version__


def test_every_objective_of_xgboost_is_ours():
    xgboost = oracle()
    with pytest.raises(ValueError, match="Objective candidate") as refusal:
        xgboost.train({"objective": "none"}, xgboost.DMatrix([[0.0]], [0]), 1)
    assert set(re.findall(r"candidate: (\S+)", str(refusal.value))) - {"reg:linear"} == set(OBJECTIVES)
