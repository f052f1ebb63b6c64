"""`python -m benchmarks.accuracy [tuning] [ablation] [reporting]` runs those parts, then rewrites the page.

Rivals' fits run only where benchmarks/accuracy/results lacks them. Choose settings on `tuning` alone.
"""

import argparse

from benchmarks.accuracy.contestants import OURS, RIVALS
from benchmarks.accuracy.record import ABLATIONS, record
from benchmarks.accuracy.sets import HALVES
from benchmarks.accuracy.tables import write_page

parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
parser.add_argument("parts", nargs="*", choices=[*HALVES, "ablation"])
for part in parser.parse_args().parts:
    if part == "ablation":
        for contestant, (_, names) in ABLATIONS.items():
            record(contestant, names)
    else:
        for library in (*RIVALS, OURS):
            record(library, HALVES[part])
write_page()
