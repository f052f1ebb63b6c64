"""Prints the reference page: `python -m hornbeam.params.reference > docs/parameters.md`."""

from hornbeam.params.table import GROUPS, RETIRED, Parameter

_INTRODUCTION = """\
# Parameters

<!-- Generated: python -m hornbeam.params.reference > docs/parameters.md -->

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


if __name__ == "__main__":
    print(page(), end="")
