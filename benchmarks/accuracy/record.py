"""Runs fits and keeps their results, one file a contestant, so that a rival is run only once."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from benchmarks.accuracy.contestants import OURS, trial
from benchmarks.accuracy.sets import HALVES, Split, seeds_of, split
from hornbeam.auto.members import DEEP, SHALLOW, Method

FOLDER = Path(__file__).with_name("results")
Results = dict[str, dict[str, dict[str, float]]]  # by set, then by the split's seed

_MANY_VALUED = ["mlc_churn", "amazon"]  # the only tuning sets that statistics change
ABLATIONS = {
    "the deep trees": (Method(trees=(SHALLOW,)), HALVES["tuning"]),
    "the shallow trees": (Method(trees=(DEEP,)), HALVES["tuning"]),
    "the linear model": (Method(linear=False), HALVES["tuning"]),
    "the refit on all rows": (Method(refit=False), HALVES["tuning"]),
    "fitted weights and calibration": (Method(fitted_blend=False), HALVES["tuning"]),
    "statistics of categories": (Method(statistics=False), _MANY_VALUED),
    "statistics of pairs": (Method(pairs=False), ["amazon"]),
}


def recorded(contestant: str) -> Results:
    path = _path(contestant)
    return json.loads(path.read_text())["sets"] if path.exists() else {}


def record(contestant: str, names: Iterable[str], before_fit: Callable[[], None] = lambda: None) -> None:
    """A library's name, or a key of `ABLATIONS`. A rival's recorded fits are not run again."""
    method = ABLATIONS[contestant][0] if contestant in ABLATIONS else None
    library, results = OURS if method else contestant, recorded(contestant)
    for name in names:
        for seed in seeds_of(name):
            if library != OURS and str(seed) in results.get(name, {}):
                continue
            before_fit()
            data = split(name, seed)
            if library == OURS and not seed:
                _load_kernels(data)
            result = {key: float(f"{value:.6g}") for key, value in trial(library, data, method).items()}
            results.setdefault(name, {})[str(seed)] = result
            document = {"version": import_module(library).__version__, "sets": results}
            _path(contestant).write_text(json.dumps(document, indent=1, sort_keys=True) + "\n")
            print(contestant, name, seed, f"{result['seconds']:.1f} s", flush=True)


def _load_kernels(data: Split) -> None:
    """A fit of a few rounds, so that no timed fit compiles."""
    brief = Method(trees=tuple(replace(recipe, most_rounds=2) for recipe in (SHALLOW, DEEP)))
    trial(OURS, replace(data, X_test=data.X, y_test=data.y), brief)


def _path(contestant: str) -> Path:
    return FOLDER / f"{'without ' * (contestant in ABLATIONS)}{contestant}.json".replace(" ", "-")
