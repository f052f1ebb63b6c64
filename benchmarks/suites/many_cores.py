"""Estimates of long fits on more cores than the machine has."""

from dataclasses import dataclass, replace

from benchmarks.race import Bench, Row, Suite, Trial, Verdict
from benchmarks.replay import HANDOVER_SECONDS, Replay
from benchmarks.results import Results
from benchmarks.suites.long_fits import USUAL
from benchmarks.work import Fit

_FITS = {
    "tall": ("1M x 28", replace(USUAL, trees=300)),
    "middling": ("100k x 50", USUAL),
}


@dataclass(frozen=True)
class ReplayedFit(Fit):
    """Its time is the estimate, and not the time that the replay takes."""

    def trial(self, bench: Bench, library: str) -> Trial:
        plain = super().trial(bench, library)

        def run() -> Replay:
            replay = Replay()
            replay.run(plain.run)
            return replay

        return replace(
            plain, run=run, judge=lambda replay: replay.steps, estimate=lambda replay: replay.steps.total()
        )


def _row(data: str, threads: int, replayed: bool) -> Row:
    title, settings = _FITS[data]
    name, work = ("replay", ReplayedFit) if replayed else ("real", Fit)
    title = f"{title}, {settings.trees} rounds, `n_jobs={threads}`" + ", replayed" * replayed
    return Row(
        f"cores/{data}-{name}-{threads}", title, work(data, replace(settings, threads=threads)), rivals=()
    )


def _verdicts(results: Results) -> list[Verdict]:
    verdicts = []
    for data, (title, _) in _FITS.items():
        one, two = (results.entry(_row(data, threads, False)).seconds for threads in (1, 2))
        times = {n: results.entry(_row(data, n, True)).seconds for n in (2, 8, 16, 64)}
        if one and two and all(times.values()):
            shares = {n: one / n / seconds for n, seconds in times.items()}
            measured = (
                f"{shares[16]:.0%}; {shares[8]:.0%} on 8 and {shares[64]:.0%} on 64. "
                f"On 2, the estimate is {shares[2]:.0%} and the real figure {one / 2 / two:.0%}"
            )
            verdicts.append(
                Verdict(f"{title}, estimated efficiency on 16 threads", "75%", measured, shares[16] >= 0.75)
            )
    return verdicts


SUITE = Suite(
    "More cores, estimated",
    "These are long fits. A replay plans one for that many threads, times each task on one core, and adds up the "
    f"longest thread of each step, {HANDOVER_SECONDS * 1e6:.0f} µs a step, and all time between steps. It leaves out "
    "the memory bandwidth that cores share and the caches that they add. "
    "Efficiency is the real one-thread time over the threads and the estimate.",
    [
        _row(data, threads, replayed)
        for data in _FITS
        for replayed, counts in ((False, (1, 2)), (True, (2, 8, 16, 64)))
        for threads in counts
    ],
    _verdicts,
)
