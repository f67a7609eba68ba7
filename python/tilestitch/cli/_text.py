"""Reads the commands' text input."""

import sys


def read_lines(file: str) -> list[str]:
    """The lines of a UTF-8 file, or of standard input for `-`, without their line ends."""
    source = sys.stdin.fileno() if file == "-" else file
    try:
        with open(source, encoding="utf-8-sig", closefd=file != "-") as text:
            lines = [line.removesuffix("\n") for line in text]
    except UnicodeDecodeError as error:
        byte = error.object[error.start]
        raise ValueError(f"{file}: byte {byte:#04x} is not UTF-8; save the text as UTF-8") from None
    for number, line in enumerate(lines, 1):
        if "\0" in line:
            raise ValueError(f"{file}: line {number} holds a NUL, as UTF-16 does; save it as UTF-8")
    return lines
