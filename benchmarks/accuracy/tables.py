"""The recorded results as the tables of docs/auto.md."""

import re
from pathlib import Path

import numpy as np

from benchmarks.accuracy.contestants import OURS, RIVALS
from benchmarks.accuracy.record import ABLATIONS, recorded
from benchmarks.accuracy.sets import HALVES, REGRESSION, seeds_of

PAGE = Path(__file__).resolve().parents[2] / "docs" / "auto.md"
_TITLES = {"catboost": "CatBoost", "xgboost": "XGBoost", "lightgbm": "LightGBM"}


def write_page() -> None:
    """Replaces the text between each table's two marks."""
    text = PAGE.read_text()
    for mark, lines in {"targets": _targets(), "sets": _sets(), "ablation": _ablation()}.items():
        table = "\n".join(
            f"| {' | '.join(cells)} |" for cells in [lines[0], ["---"] * len(lines[0]), *lines[1:]]
        )
        text = re.sub(
            f"(<!-- {mark} -->\n).*?(<!-- end -->)", rf"\g<1>{table}\n\2", text, count=1, flags=re.S
        )
    PAGE.write_text(text)


def _means(contestant: str, names: list[str], measure: str) -> np.ndarray:
    """For each set, over its splits."""
    results = recorded(contestant)
    return np.array(
        [np.mean([results[name][str(seed)][measure] for seed in seeds_of(name)]) for name in names]
    )


def _ratios(contestant: str, base: str, names: list[str], measure: str = "loss") -> np.ndarray:
    return _means(contestant, names, measure) / _means(base, names, measure)


def _geometric_mean(ratios: np.ndarray) -> float:
    return float(np.exp(np.log(ratios).mean()))


def _targets() -> list[list[str]]:
    def measured(names: list[str]) -> list[str]:
        losses = [_ratios(OURS, rival, names) for rival in RIVALS]
        numeric = [name for name in names if name in REGRESSION]
        coverage = _means(OURS, numeric, "coverage")
        scores = _means(OURS, numeric, "interval_score") / _means(OURS, numeric, "constant_score")
        wins = [f"{(ratios < 1).sum()} of {len(names)}" for ratios in losses]
        changes = [f"{_geometric_mean(ratios) - 1:+.1%}" for ratios in losses]
        return [
            wins[0],
            changes[0],
            *(f"{won} ({change})" for won, change in zip(wins[1:], changes[1:], strict=True)),
            f"{_geometric_mean(_ratios(OURS, 'catboost', names, 'seconds')):.2f}",
            f"{coverage.min():.1%} to {coverage.max():.1%}",
            f"{(scores < 1).sum()} of {len(numeric)} ({_geometric_mean(scores) - 1:+.1%})",
        ]

    targets = [
        ["Sets with a lower loss than CatBoost's", "two thirds"],
        ["Loss against CatBoost's, geometric mean", "-1% or lower"],
        ["Sets with a lower loss than XGBoost's (geometric mean)", "nine tenths"],
        ["Sets with a lower loss than LightGBM's (geometric mean)", "nine tenths"],
        ["Fit time over CatBoost's, geometric mean", "0.5 or less"],
        ["Coverage of 90% intervals, by set", "88% to 93%"],
        ["Sets with a better interval score than a constant width's (geometric mean)", "all"],
    ]
    columns = zip(targets, measured(HALVES["reporting"]), measured(HALVES["tuning"]), strict=True)
    return [
        ["Measure", "Target", "Reporting half", "Tuning half"],
        *([*aim, *found] for aim, *found in columns),
    ]


def _sets() -> list[list[str]]:
    lines = [
        [
            "Set",
            "Loss",
            *(f"Against {_TITLES[rival]}" for rival in RIVALS),
            "Fit, s",
            "CatBoost's, s",
            "Coverage",
        ]
    ]
    for name in HALVES["reporting"]:
        changes = [_ratios(OURS, rival, [name])[0] - 1 for rival in RIVALS]
        lines.append(
            [
                name,
                f"{_means(OURS, [name], 'loss')[0]:,.5g}",
                *(f"**{change:+.2%}**" if change >= 0 else f"{change:+.2%}" for change in changes),
                *(f"{_means(library, [name], 'seconds')[0]:.1f}" for library in (OURS, "catboost")),
                f"{_means(OURS, [name], 'coverage')[0]:.1%}" if name in REGRESSION else "",
            ]
        )
    return lines


def _ablation() -> list[list[str]]:
    lines = [["Without", "Sets", "Loss", "On the worst set", "Fit time"]]
    for part, (_, names) in ABLATIONS.items():
        losses, times = _ratios(part, OURS, names), _ratios(part, OURS, names, "seconds")
        worst = f"{losses.max() - 1:+.1%} ({names[losses.argmax()]})"
        changes = f"{_geometric_mean(losses) - 1:+.2%}", worst, f"{_geometric_mean(times) - 1:+.0%}"
        lines.append([part, str(len(names)), *changes])
    return lines
