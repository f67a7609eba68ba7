"""`tilestitch cache`."""

import argparse
import contextlib
import os
from pathlib import Path

from tilestitch import _core

# Entries, and the drafts that killed processes left. Other files in the folder are the user's.
_PATTERN = "[0-9a-f]" * 32 + ".so*"


def run(args: argparse.Namespace) -> None:
    folder = _core.cache_dir()
    if folder == Path() and not os.environ.get("TILESTITCH_CACHE_DIR"):
        raise ValueError("there is no cache folder; set TILESTITCH_CACHE_DIR")
    sizes = []
    for entry in folder.glob(_PATTERN):
        with contextlib.suppress(FileNotFoundError):  # Another process may remove it first.
            sizes.append(entry.stat().st_size)
            if args.action == "clear":
                entry.unlink()
    total = f"{sum(sizes) / 2**20:.1f} MiB"
    if args.action == "clear":
        print(f"Removed {len(sizes)} entries, {total}, from {folder}")
    else:
        print(f"folder:  {folder}\nentries: {len(sizes)}")
        print(f"size:    {total}\ncap:     {_core.cache_bytes() >> 20} MiB")
