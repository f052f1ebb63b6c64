"""Loads mutated model files under a memory cap: `python fuzz_files.py SEED COUNT`.

Each must be refused with an XGBoostError, or give a model that kernels can trust and that saves again.
"""

import json
import random
import resource
import sys
import warnings
import zipfile
from pathlib import Path

import numpy as np

from hornbeam.errors import XGBoostError
from hornbeam.formats import load, to_bytes
from hornbeam.model.model import Linear
from hornbeam.model.schema import ColumnCategories, Schema
from hornbeam.model.tree import LEAF

ODD_NUMBERS = [-1, 0, 1, 2, 3, 7, -2, 2**24, 2**31 - 1, 2**31, 2**62, 2**63 - 1, -(2**63), 10**30, 0.5, 1e300]
ODD_VALUES = [
    *ODD_NUMBERS,
    *map(str, ODD_NUMBERS),
    float("nan"),
    float("inf"),
    None,
    True,
    "",
    "c",
    [],
    {},
    [[]],
]


def originals():
    for release in ("1.7.6", "2.1.4", "3.2.0"):
        with zipfile.ZipFile(Path(__file__).with_name("old_releases") / f"xgboost-{release}.zip") as archive:
            for name in archive.namelist():
                if name.endswith(".ubj"):
                    yield archive.read(name)
                    yield archive.read(name.replace(".ubj", ".json"))
                    model = load(archive.read(name))
                    if not model.schema.categories and not isinstance(model.learner, Linear):
                        categories = {
                            3: ColumnCategories(np.array([0.5, 2.0])),
                            4: ColumnCategories(np.array(["é", "a"], object)),
                        }
                        model.schema = Schema(
                            5, ("a<", *"bcde"), None, categories, 0.0, np.uint8([0, 1, 2, 0, 1])
                        )
                        model.learner.trees[0].nodes["threshold"][0] += 1e-9
                    yield to_bytes(model, "json")


def mutate_bytes(raw, rng):
    at = rng.randrange(len(raw))
    new = rng.choice(
        [bytes([rng.randrange(256)]), bytes([rng.randrange(8)]), b"\xff" * 4, b"\x7f\xff\xff\xff"]
    )
    return rng.choices(
        [raw[:at] + new + raw[at + len(new) :], raw[:at], raw[:at] + raw[at + 9 :]], [8, 1, 1]
    )[0]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def mutate_document(document, rng):
    attributes = document["learner"]["attributes"]
    in_private = "hornbeam" in attributes and rng.random() < 0.5
    target = json.loads(attributes["hornbeam"]) if in_private else document
    parent, key = rng.choice(list(places(target)))
    if rng.random() < 0.15:
        del parent[key]
    else:
        parent[key] = rng.choice(ODD_VALUES) if rng.random() < 0.7 else rng.randrange(-1, 8)
    if in_private:
        attributes["hornbeam"] = json.dumps(target)
    return json.dumps(document).encode()


def check(model):
    schema, forest = model.schema, model.learner
    assert np.isfinite(model.base_score).all()
    assert all(0 <= column < schema.n_features for column in schema.categories)
    assert schema.zero_rules is None or len(schema.zero_rules) == schema.n_features
    if isinstance(forest, Linear):
        assert forest.coefficients.shape == (schema.n_features, model.n_outputs)
        assert forest.bias.shape == (model.n_outputs,)
        return
    assert forest.round_starts[-1] == len(forest.trees)
    assert forest.scales is None or len(forest.scales) == len(forest.trees)
    for tree, output in zip(forest.trees, forest.outputs, strict=True):
        assert 0 <= output <= model.n_outputs - tree.values.shape[1]
        assert len(tree.nodes) == len(tree.values) and tree.values.shape == tree.weights.shape
        assert np.isfinite(tree.values).all()
        order = [0]
        for at in order:
            assert 0 <= at < len(tree.nodes) and order.count(at) == 1
            node = tree.nodes[at]
            assert 0 <= node["set_start"] <= node["set_start"] + node["set_words"] <= len(tree.sets)
            if node["left"] != LEAF:
                assert 0 <= node["feature"] < schema.n_features and np.isfinite(node["threshold"])
                assert node["categorical"] == (node["feature"] in schema.categories)
                order += [node["left"], node["right"]]


def main(seed, count):
    files, rng, loaded = list(originals()), random.Random(seed), 0
    if sys.platform == "linux":
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**29, mapped + 2**29))
    warnings.simplefilter("error")
    for _ in range(count):
        raw = rng.choice(files)
        as_document = raw[1:2] == b'"' and rng.random() < 0.9
        try:
            model = load(mutate_document(json.loads(raw), rng) if as_document else mutate_bytes(raw, rng))
        except XGBoostError:
            continue
        check(model)
        check(load(to_bytes(model, rng.choice(["json", "ubj"]))))
        loaded += 1
    print(loaded)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
