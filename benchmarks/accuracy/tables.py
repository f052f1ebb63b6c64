"""The recorded results as the tables of docs/auto.md."""

import re
from pathlib import Path

import numpy as np

from benchmarks.accuracy.record import recorded
from benchmarks.accuracy.sets import HALVES, REGRESSION, seeds_of

PAGE = Path(__file__).resolve().parents[2] / "docs" / "auto.md"
_TITLES = {"catboost": "CatBoost", "chimeraboost": "ChimeraBoost", "tabprep": "TabPrep"}


def write_page() -> None:
    """Replaces the text between each table's two marks."""
    text = PAGE.read_text()
    for mark, lines in {"summary": _summary(), "sets": _sets()}.items():
        table = "\n".join(
            f"| {' | '.join(cells)} |" for cells in [lines[0], ["---"] * len(lines[0]), *lines[1:]]
        )
        text = re.sub(
            f"(<!-- {mark} -->\n).*?(<!-- end -->)",
            lambda found, table=table: f"{found[1]}{table}\n{found[2]}",
            text,
            count=1,
            flags=re.S,
        )
    PAGE.write_text(text)


def _mean(contestant: str, name: str, measure: str) -> float:
    """Over the set's splits, or NaN if one of them is not on record."""
    splits = recorded(contestant).get(name, {})
    return float(np.mean([splits.get(str(seed), {}).get(measure, np.nan) for seed in seeds_of(name)]))


def _ratios(contestant: str, base: str, names: list[str], measure: str) -> np.ndarray:
    """For each set that both have on record."""
    ratios = np.array([_mean(contestant, name, measure) / _mean(base, name, measure) for name in names])
    return ratios[~np.isnan(ratios)]


def _summary() -> list[list[str]]:
    lines = [
        [
            "Effort",
            "Against",
            "Loss",
            "Sets won",
            "Median set",
            "Worst set",
            "Time to fit",
            "Time for one row",
        ]
    ]
    pairs = [("balanced", rival) for rival in _TITLES] + [
        ("best", "catboost"),
        ("fast", "catboost"),
        ("fast", "first"),
    ]
    for effort, base in pairs:
        losses, fits, rows = (
            _ratios(effort, base, HALVES["reporting"], measure)
            for measure in ("loss", "seconds", "row_seconds")
        )
        if len(losses):
            loss, fit, row = (np.exp(np.log(ratios).mean()) for ratios in (losses, fits, rows))
            won, title = f"{(losses < 1).sum()} of {len(losses)}", _TITLES.get(base, "Hornbeam 0.1's Auto")
            spread = f"{np.median(losses):.3f}", f"{losses.max():.3f}"
            lines.append([effort, title, f"{loss:.3f}", won, *spread, f"{fit:.2f}", f"{row:.2f}"])
    return lines


def _sets() -> list[list[str]]:
    lines = [
        [
            "Set",
            "Loss",
            *(f"Against {title}" for title in _TITLES.values()),
            "Fit, s",
            "CatBoost's, s",
            "Coverage",
        ]
    ]
    for name in HALVES["reporting"]:
        ratios = [_mean("balanced", name, "loss") / _mean(rival, name, "loss") for rival in _TITLES]
        is_shortened = any("most_rounds" in split for split in recorded("catboost")[name].values())
        lines.append(
            [
                name + " \\*" * is_shortened,
                f"{_mean('balanced', name, 'loss'):,.5g}",
                *(
                    "" if np.isnan(each) else f"**{each:.3f}**" if each >= 1 else f"{each:.3f}"
                    for each in ratios
                ),
                *(f"{_mean(contestant, name, 'seconds'):.1f}" for contestant in ("balanced", "catboost")),
                f"{_mean('balanced', name, 'coverage'):.1%}" if name in REGRESSION else "",
            ]
        )
    return lines
