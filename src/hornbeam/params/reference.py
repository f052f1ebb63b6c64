"""Writes the pages that come from the tables: `python -m hornbeam.params.reference docs`."""

import sys
from pathlib import Path

from hornbeam.params import porting
from hornbeam.params.table import GROUPS, RETIRED, Parameter

_INTRODUCTION = """\
# Parameters

<!-- Generated: python -m hornbeam.params.reference docs -->

These go in the `params` of `train`, `cv` and `Booster`, and are keywords of the estimators.
Names, defaults and meanings are XGBoost's unless a row says otherwise.

- `None` means the default. Strings such as `"3"` and NumPy scalars are read as numbers.
- An unknown name is an error that suggests the nearest one. So are two aliases that disagree.
- A parameter that does not apply to the chosen objective, booster or tree method is accepted.
"""


def _row(name: str, parameter: Parameter) -> str:
    names = f"`{name}`" + (f" (`{parameter.alias}`)" if parameter.alias else "")
    default = "" if parameter.default in (None, "", []) else f"`{parameter.default}`"
    return f"| {names} | {default} | {parameter.kind.accepts} | {parameter.doc} |"


def page() -> str:
    lines = [_INTRODUCTION]
    for title, group in GROUPS.items():
        lines += [f"## {title}", "", "| Name (alias) | Default | Accepts | Meaning |", "|---|---|---|---|"]
        lines += [*(_row(name, parameter) for name, parameter in group.items()), ""]
    lines.append("These names are dropped unread: " + ", ".join(f"`{name}`" for name in RETIRED) + ".")
    return "\n".join(lines) + "\n"


_PORTING = """\
# Coming from LightGBM or CatBoost

<!-- Generated: python -m hornbeam.params.reference docs -->

Hornbeam uses XGBoost's names. Another library's name raises an error that gives the advice below, so nothing is
silently ignored. This is close to LightGBM's defaults:

```python
import hornbeam as xgb

model = xgb.XGBRegressor(
    learning_rate=0.1,
    grow_policy="lossguide",
    max_leaves=31,
    max_depth=0,
    min_child_samples=20,
    min_child_weight=0.001,
    reg_lambda=0,
)
```

For CatBoost's accuracy with no tuning, use the [Auto estimators](auto.md).

Some names are shared, but differ:

| Name | There | Here |
|---|---|---|
| `alpha` | LightGBM: the level of a quantile, or Huber's threshold | The L1 penalty. Use `quantile_alpha` or `huber_slope` |
| `subsample` | LightGBM: no effect without `subsample_freq` | It always applies |
| `max_depth` | LightGBM: -1, for no limit | 6. No limit is 0 |
| `max_leaves` | LightGBM: trees grow best leaf first | They grow by level, unless `grow_policy="lossguide"` |
| `learning_rate` | LightGBM: 0.1. CatBoost chooses one | 0.3 |
"""


def porting_page() -> str:
    lines = [_PORTING]
    tables = {"Parameters": porting.PARAMETERS, "Objectives": porting.OBJECTIVES, "Metrics": porting.METRICS}
    for title, table in tables.items():
        lines += [f"## {title}", "", "| Library | Name | Here |", "|---|---|---|"]
        for library, names, advice in table:
            lines.append(f"| {library} | {', '.join(f'`{name}`' for name in names)} | {advice} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    for name, text in (("parameters.md", page()), ("porting.md", porting_page())):
        Path(sys.argv[1], name).write_text(text, encoding="utf-8")
