"""`tilestitch report`."""

import argparse
import dataclasses
import os
from collections.abc import Callable

from tilestitch._profile import export, page, summary, tables
from tilestitch._profile.run import Run, read


def selected(args: argparse.Namespace) -> Run:
    """The trace, or just the call that `--call` names."""
    whole = read(args.trace)
    if args.call is None:
        return whole
    if args.call > len(whole.calls):
        held = tables.counted(len(whole.calls), "call")
        raise ValueError(f"--call is {args.call}, but {args.trace} holds {held}")
    return dataclasses.replace(whole, calls=[whole.calls[args.call - 1]], dropped_calls=0)


def run(args: argparse.Namespace) -> None:
    traced = selected(args)
    last, name = traced.calls[-1], os.path.basename(args.trace)
    html = os.path.splitext(args.trace)[0] + ".html" if args.html is True else args.html
    writers: list[tuple[str | None, Callable[[str], None]]] = [
        (html, lambda path: page.write(traced, name, path)),
        (args.dot, lambda path: export.write_dot(last, path)),
        (args.csv, lambda path: export.write_edges(last.graph, path)),
        (args.slots, lambda path: export.write_slots(last.graph, path)),
    ]
    for path, write in writers:
        if path and os.path.exists(path) and os.path.samefile(path, args.trace):
            raise ValueError(f"{path} is the trace itself; name another file to write")
        if path:
            write(path)

    console = tables.terminal()
    console.print(", ".join(f"{what}: {value}" for what, value in summary.headline(traced).items()))
    for warning in summary.warnings(traced):
        console.print(tables.for_stdout(warning), style="red")
    for table in summary.tables(traced):
        tables.show(console, table, None if table.title == "Workers" else args.top)
    if written := [path for path, _ in writers if path]:
        console.print(f"\nWrote {', '.join(written)}", soft_wrap=True)
