"""Times rivals fairly in one process: in turns, and never while another's threads still spin."""

import argparse
import ctypes
import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

THREADS = len(os.sched_getaffinity(0))
#: A turn repeats its call for at least this long.
TURN_SECONDS = 0.08
#: Ratios move by more than this between runs, however well the rounds of one agree.
NOISE = 0.05


def parse_arguments(parser, names, peers, rounds) -> argparse.Namespace:
    """Adds the options that every benchmark has, then parses."""
    parser.add_argument("names", nargs="*", default=list(names), help=", ".join(names))
    parser.add_argument("--peers", nargs="*", choices=peers, default=list(peers))
    parser.add_argument("--rounds", type=int, default=rounds, help="default: %(default)s")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in names]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(names)}")
    if args.rounds < 1:
        parser.error("--rounds must be 1 or more")
    return args


def processor() -> str:
    """Its name, with the family and the model, since a virtual machine may give little else."""
    lines = Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines()
    fields = {key.strip(): value.strip() for key, _, value in (s.partition(":") for s in lines)}
    if "model name" not in fields:
        return platform.machine()
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"


def keep_freed_memory() -> None:
    """Stops glibc returning pages, which would charge a library page faults for every result."""
    trim_threshold, mmap_max = -1, -4  # From malloc.h.
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, 2**31 - 1)
    libc.mallopt(mmap_max, 0)


def wait_until_idle() -> None:
    """Thread pools spin for up to a fraction of a second after their last job."""
    nap = 0.01
    for _ in range(500):
        used = time.process_time()
        time.sleep(nap)
        if time.process_time() - used < nap / 10:
            return
    raise SystemExit("A thread pool never stops spinning; unset OMP_WAIT_POLICY.")


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def take_turn(measure: Callable[[], float]) -> float:
    """The median of a burst. Its first call wakes the threads, and counts only if it is slow."""
    wait_until_idle()
    first = measure()
    if first > 2 * TURN_SECONDS:
        return first
    times = [measure()]
    while sum(times) < TURN_SECONDS:
        times.append(measure())
    return statistics.median(times)


def race(rivals: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Each rival's seconds in every round. A rival runs once and returns how long that took."""
    times = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, measure in rivals.items():
            times[name].append(take_turn(measure))
    return times


def speed_up(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """Ratios are taken within a round, so that a drift in the machine's speed cancels."""
    return statistics.median(t / o for o, t in zip(ours, theirs, strict=True))


def verdict(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """The speed-up. It is a tie if it is within the noise, or the quartiles disagree."""
    ratios = sorted(t / o for o, t in zip(ours, theirs, strict=True))
    median, outliers = statistics.median(ratios), len(ratios) // 4
    if abs(median - 1) < NOISE or ratios[outliers] <= 1 <= ratios[-1 - outliers]:
        return f"{median:.2f}x, a tie"
    return f"**{median:.2f}x**" + ", a loss" * (median < 1)


def print_row(cells: Iterable[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_heading(first: str, *figures: str) -> None:
    print_row([first, *figures])
    print_row(["---", *["--:"] * len(figures)])
