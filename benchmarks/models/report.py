"""The rows of the models' table."""

import math
import statistics

from .. import timing


def report(title, tokens, times):
    """A row for each engine. The first of `times` is ours. NaN stands for a crash."""
    ours = next(iter(times.values()))
    for engine, each in times.items():
        rate = f"{tokens / statistics.median(each):.0f}"
        if each is ours:
            timing.print_row([title, engine, rate, ""])
        elif any(map(math.isnan, each)):
            timing.print_row(["", engine, "crashed", ""])
        else:
            timing.print_row(["", engine, rate, timing.verdict(ours, each)])
