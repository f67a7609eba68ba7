"""The C++ compiler that the `compiler` extra installs."""

import importlib.util
import shutil
from pathlib import Path


def stand_in() -> Path | None:
    """Zig, if it is installed and the system has no `c++`."""
    if shutil.which("c++"):
        return None
    package = importlib.util.find_spec("ziglang")
    return Path(package.origin).with_name("zig") if package and package.origin else None
