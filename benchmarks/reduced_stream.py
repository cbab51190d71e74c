"""Lesson 16's adaptive hierarchy on 10,000 parameters of the rod's own box, with every answer audited.

python benchmarks/reduced_stream.py [--seeds 3] [--tolerance 1e-4]
"""

import argparse
import sys
from pathlib import Path

from l2c_course import systems

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from lesson_files import definitions

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tolerance", type=float, default=1e-4)
    options = parser.parse_args()
    lesson, rod = definitions("16", "Hierarchy", "serve", "timed"), systems.boundary_heat(200)
    for seed in range(options.seeds):
        log = lesson.serve(lesson.Hierarchy(rod, options.tolerance), rod.sample(10_000, seed))
        counts = ", ".join(f"{source} {count:,}" for source, count in log.source.value_counts().items())
        print(
            f"seed {seed}: {counts}; largest bound {log.bound.max():.2e}, largest error {log.error.max():.2e}; "
            f"{log['exact seconds'].sum() / log.seconds.sum():.2f} times as fast as the direct solver"
        )
