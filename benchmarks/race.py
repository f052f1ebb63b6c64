"""The terms of a race: a suite has rows, a row has work, and work gives each library a trial."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from benchmarks.results import Results

OURS = "hornbeam"
THREADS = 2


class Unsupported(Exception):
    """The library cannot do this work, or the machine lacks what it needs."""


@dataclass(frozen=True)
class Bench:
    """What the processes of one run share."""

    scratch: Path
    quick: bool

    def once[T](self, name: str, make: Callable[[], T]) -> T:
        """The result of `make`, which is called only by the first process that asks for `name`."""
        path = self.scratch / f"{name}.pickle"
        if path.exists():
            with path.open("rb") as file:
                return pickle.load(file)
        made = make()
        with path.open("wb") as file:
            pickle.dump(made, file, protocol=5)
        return made

    def rounds(self, full: int) -> int:
        return min(full, 3) if self.quick else full


@dataclass(frozen=True)
class Trial:
    """`run` is timed. `judge` turns its result into figures; the tables show the one named "loss"."""

    run: Callable[[], Any]
    warm_up: Callable[[], Any] | None = None  # `run` itself if None
    judge: Callable[[Any], dict[str, float]] = lambda _: {}
    calls: int = 1  # how many calls `run` makes; the time is given for one
    patience: float = 0.5  # seconds to spend on repeats
    estimate: Callable[[Any], float] | None = None  # gives the time from the result, in place of the clock
    in_process: bool = True  # false if the work is in other processes, whose memory we cannot see


class Work(Protocol):
    """A frozen dataclass: its `repr` tells whether stored results are of the same work."""

    @property
    def data(self) -> str | None: ...

    def trial(self, bench: Bench, library: str) -> Trial: ...


@dataclass(frozen=True)
class Row:
    name: str  # "suite/row"
    title: str
    work: Work
    target: float | None = None  # the least speed-up over the first rival
    rivals: Sequence[str] = ("xgboost",)
    large: bool = False


@dataclass(frozen=True)
class Verdict:
    """A target that spans rows, or that is not a speed-up."""

    what: str
    target: str
    measured: str
    met: bool


@dataclass(frozen=True)
class Suite:
    title: str
    about: str
    rows: Sequence[Row]
    verdicts: Callable[[Results], list[Verdict]] = lambda _: []
    charts: dict[str, Callable[[Any, Results], None]] = field(default_factory=dict)  # draw(axes, results)
