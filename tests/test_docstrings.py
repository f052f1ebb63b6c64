"""Every public name says what it does, and the examples in docstrings give what they show."""

import doctest
import inspect

import pytest

import hornbeam as hb
import hornbeam.classic
import hornbeam.dask

MODULES = (hb, hb.callback, hb.classic, hb.core, hb.dask, hb.plotting, hb.sklearn, hb.training)
PUBLIC = {name: getattr(module, name) for module in MODULES for name in module.__all__}


def is_ours(thing):
    return getattr(getattr(thing, "fget", thing), "__module__", "").startswith("hornbeam")


def test_every_public_name_has_a_docstring():
    bare = [name for name, thing in PUBLIC.items() if is_ours(thing) and not thing.__doc__]
    for name, kind in PUBLIC.items():
        if inspect.isclass(kind):
            members = ((key, member) for key, member in inspect.getmembers(kind) if not key.startswith("_"))
            methods = (
                (key, each) for key, each in members if inspect.isroutine(each) or isinstance(each, property)
            )
            bare += [f"{name}.{key}" for key, each in methods if is_ours(each) and not inspect.getdoc(each)]
    assert not bare


@pytest.mark.parametrize("name", ["Booster", "DMatrix", "XGBClassifier", "XGBRegressor", "train"])
def test_examples(name):
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
