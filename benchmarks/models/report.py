"""The rows of the models' table."""

import statistics

from .. import timing


def report(title, tokens, times):
    """A row for each engine. The first of `times` is ours."""
    ours = next(iter(times.values()))
    for engine, each in times.items():
        rate = f"{tokens / statistics.median(each):.0f}"
        if each is ours:
            timing.print_row([title, engine, rate, ""])
        else:
            timing.print_row(["", engine, rate, f"{timing.speed_up(ours, each):.2f}x"])
