"""The options that several commands share, in groups that a command takes as one argument."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from typing import Annotated, Any, Literal

from typer import Argument, Option

from hornbeam.objectives.base import Task

Files = Annotated[list[str], Argument(help="CSV, TSV, Parquet or LIBSVM files, or globs.")]
ModelPath = Annotated[str, Argument(help="A model saved by Hornbeam or XGBoost.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
Ids = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Copy it to the output. [default: as in training]")
]


def _column(text: str, *names: str) -> Any:
    return Option(*names, metavar="COLUMN", help=text)


@dataclass(frozen=True)
class Roles:
    """The columns that are not plain features."""

    target: Annotated[str | None, _column("What to predict.", "--target", "-t")] = None
    weight: Annotated[str | None, _column("Each row's weight.")] = None
    group: Annotated[str | None, _column("The query, or rows that validation must keep together.")] = None
    id: Annotated[list[str] | None, _column("Not a feature; copied to predictions. Repeatable.")] = None
    drop: Annotated[list[str] | None, _column("Not a feature. Repeatable, or a,b,c.")] = None
    categorical: Annotated[list[str] | None, _column("Read as categories. Repeatable, or a,b,c.")] = None


@dataclass(frozen=True)
class Learning:
    task: Annotated[Task | None, Option(help="[default: inferred from the target]")] = None
    positive: Annotated[
        str | None, Option(metavar="LABEL", help="The positive one of two classes. [default: the later]")
    ] = None
    param: Annotated[
        list[str] | None,
        Option("--param", "-p", metavar="NAME=VALUE", help="Any estimator parameter. Repeatable."),
    ] = None
    rounds: Annotated[
        int | None, Option(min=0, metavar="N", help="The most rounds. [default: 1000; 100 if none can stop]")
    ] = None
    validation: Annotated[
        float | None, Option(metavar="SHARE", help="The share of rows to hold out, or 0. [default: 0.2]")
    ] = None
    early_stopping: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Stop after N rounds with no gain; 0 never. [default: 50]"),
    ] = None
    seed: Annotated[int | None, Option(min=0, metavar="N", help="For all random draws. [default: 0]")] = None
    objective: Annotated[
        str | None, Option(metavar="NAME", help="The loss, such as count:poisson or reg:quantileerror.")
    ] = None
    monotone: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=SIGN", help="The prediction only rises (1) or falls (-1) with it. Repeatable."
        ),
    ] = None
    effort: Annotated[
        Literal["fast", "balanced", "best"] | None, Option(help="A blend's. [default: balanced]")
    ] = None
    time: Annotated[str | None, _column("A blend is validated on later times than it learnt from.")] = None
    exposure: Annotated[str | None, _column("A blend's prediction is proportional to it.")] = None
    offset: Annotated[str | None, _column("It is added to a blend's margin, and not learnt from.")] = None


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass argument as options of their own."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def flat(**given: Any) -> None:
        grouped = {name: groups[name](**{key: given.pop(key) for key in members[name]}) for name in groups}
        command(**given, **grouped)

    listed = (members[name].values() if name in groups else [own[name]] for name in own)
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for each in listed for parameter in each]
    flat.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flat
