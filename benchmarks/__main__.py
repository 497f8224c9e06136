"""Runs the named benchmark, or all of them. Exits 1 if a target is missed."""

import asyncio
import importlib
import pkgutil
import sys
import traceback

import benchmarks
from benchmarks._report import Report


async def main(arguments: list[str]) -> int:
    names = [
        module.name
        for module in pkgutil.iter_modules(benchmarks.__path__)
        if not module.name.startswith("_")
    ]
    if arguments and arguments[0] not in names:
        print(
            f"There is no benchmark {arguments[0]!r}. There are: {', '.join(names)}.",
            file=sys.stderr,
        )
        return 2
    report = Report(arguments[1:])
    for name in arguments[:1] or names:
        print(name, flush=True)
        try:
            await importlib.import_module(f"benchmarks.{name}").run(report)
        except Exception:  # noqa: BLE001 - the remaining benchmarks must still run
            traceback.print_exc()
            report.missed_targets.append(f"`{name}` raised an exception")
    if report.missed_targets:
        print(f"Missed: {'; '.join(report.missed_targets)}", file=sys.stderr)
    return 1 if report.missed_targets else 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1:])))
