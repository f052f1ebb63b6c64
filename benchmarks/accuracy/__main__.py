"""`python -m benchmarks.accuracy HALF CONTESTANT...` runs those fits, and rewrites the tables of docs/auto.md.

Hornbeam's efforts always run. A rival runs only where benchmarks/accuracy/results lacks it. With no arguments, only
the tables are rewritten. Choose settings on the tuning half alone.
"""

import argparse

from benchmarks.accuracy.contestants import OURS, warm_up
from benchmarks.accuracy.record import record
from benchmarks.accuracy.rivals import RIVALS
from benchmarks.accuracy.sets import HALVES
from benchmarks.accuracy.tables import write_page

parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
parser.add_argument("half", nargs="?", choices=HALVES)
parser.add_argument("contestants", nargs="*", choices=[*OURS, *RIVALS])
arguments = parser.parse_args()
for name in arguments.contestants:
    if name in OURS:
        warm_up()
    record(name, (OURS | RIVALS)[name], HALVES[arguments.half], again=name in OURS)
write_page()
