"""`make soak`. Exits 1 unless every count is 0 and memory is flat."""

import argparse
import random
import shutil
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import uvloop

from tests.soak.run import SoakRun
from tests.support.postgres import PostgresServer

MAX_MEMORY_GROWTH = 1.1  # the last third's memory, against the first's


def main():
    parser = argparse.ArgumentParser(prog="make soak ARGS=…", description=__doc__)
    parser.add_argument("--on", choices=["sqlite", "postgres"], help="By default both.")
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=random.randrange(10_000))
    options = parser.parse_args()
    passed = True
    for database in [options.on] if options.on else ["sqlite", "postgres"]:
        directory = Path(tempfile.mkdtemp(prefix="soak-"))
        print(
            f"On {database}, with seed {options.seed}. The log is {directory}/service.log.",
            flush=True,
        )
        with PostgresServer() if database == "postgres" else nullcontext() as postgres:
            result = uvloop.run(
                SoakRun(options.cases, options.kills, options.seed, postgres).run(directory)
            )
        print(f"{result}\n", flush=True)
        if any(result.faults.values()) or result.memory[-1] > result.memory[0] * MAX_MEMORY_GROWTH:
            passed = False
        else:
            shutil.rmtree(directory)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
