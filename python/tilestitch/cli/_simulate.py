"""`tilestitch simulate`."""

import argparse

from tilestitch._profile import summary, tables
from tilestitch._profile.simulator import LEFT_OUT, WITH_BANDWIDTH, WITHOUT_BANDWIDTH, simulate
from tilestitch._profile.tables import counted, duration

from ._report import selected


def run(args: argparse.Namespace) -> None:
    traced = selected(args)

    def total(cores: int, barriers: bool) -> float:
        return sum(
            simulate(call, cores, barriers=barriers, bandwidth=args.bandwidth)
            for call in traced.calls
        )

    alone, rows = total(1, False), []
    for cores in args.cores:
        times = (total(cores, barriers) for barriers in (False, True))
        cells = (cell for time in times for cell in (duration(time), f"{alone / time:.1f}x"))
        rows.append([str(cores), *cells])

    console = tables.terminal()
    threads = max(call.threads for call in traced.calls)
    measured = duration(sum(call.duration for call in traced.calls))
    calls = counted(len(traced.calls), "call")
    console.print(f"Traced: {calls} on {counted(threads, 'thread')}, in {measured}.")
    for warning in summary.warnings(traced):
        console.print(tables.for_stdout(warning), style="red")
    columns = ["Cores", "Time", "Speed-up", "With barriers", "Speed-up"]
    note = f"Speed-ups are over 1 simulated core, {duration(alone)}."
    tables.show(console, tables.Table("Simulated, not measured", note, columns, range(5), rows))
    console.print("\nThe model leaves out:")
    for omission in (WITH_BANDWIDTH if args.bandwidth else WITHOUT_BANDWIDTH, *LEFT_OUT):
        console.print(f"- {omission}")
