"""Draws the speed-ups as a bar chart."""

import matplotlib.pyplot as plt
from matplotlib import ticker

from .. import timing


def draw(ratios, peer_names, path):
    """`ratios` gives, for each workload, our speed-up over each of its peers."""
    best = {
        name: min(each.items(), key=lambda item: item[1]) for name, each in ratios.items() if each
    }
    values = [ratio for _, ratio in best.values()]
    figure, axes = plt.subplots(figsize=(8, 1 + 0.3 * len(best)), layout="constrained")
    colours = ["#2a78b5" if ratio >= 1 else "#c4573a" for ratio in values]
    bars = axes.barh(list(best), [ratio - 1 for ratio in values], left=1, color=colours)
    labels = [f"{ratio:.2f}x {peer_names[peer]}" for peer, ratio in best.values()]
    axes.bar_label(bars, labels, padding=4)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.set_xlim(min([1, *values]) / 3, max([1, *values]) * 3)
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}x"))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(
        f"Speed-up over the fastest peer, on {timing.THREADS} threads\n{timing.processor()}"
    )
    figure.savefig(path, dpi=120)
