"""`tilestitch inspect`. It runs none of the file's code."""

import argparse
import os

from tilestitch import _core, _interface
from tilestitch._profile.tables import for_stdout, size


def run(args: argparse.Namespace) -> None:
    saved = _core.read_program(args.file)
    signature, stored = saved.signature, saved.constant_sizes
    arrays = dict(enumerate(signature.arrays))
    sections = {
        "Program": [
            ("name", saved.name),
            ("saved by", f"Tilestitch {saved.release}"),
            ("file", size(os.path.getsize(args.file)) + ", checksum correct"),
            ("grain", str(saved.grain)),
            ("IR", size(saved.ir_size)),
            *_code(saved.code),
            *_device_code(saved.device_code),
        ],
        "Arrays": [(a.name, _array(a)) for i, a in arrays.items() if i not in stored],
        "Scalars": [(scalar.name, str(scalar.dtype)) for scalar in signature.scalars],
        "Results": [(str(i), _result(result)) for i, result in enumerate(signature.results)],
        "Stored arrays": [
            (arrays[i].name, f"{_array(arrays[i])}, {size(count)}") for i, count in stored.items()
        ],
        "Metadata": [
            item for item in saved.metadata.items() if not item[0].startswith(_interface.RESERVED)
        ],
    }
    for title, rows in sections.items():
        if rows:
            print(title)
        width = max((len(for_stdout(name)) for name, _ in rows), default=0)
        for name, text in rows:
            print(f"  {for_stdout(name):{width}}  {for_stdout(text)}")
    if args.explain:
        print("", *map(for_stdout, saved.explanation.splitlines()), sep="\n")


def _code(code: _core.NativeCode | None) -> list[tuple[str, str]]:
    if code is None:
        return [("native code", "none"), ("runs here", "after it is compiled")]
    obstacle = code.obstacle()
    return [
        ("native code", f"{size(code.size)}, for {code.machine}"),
        ("needs", " ".join(code.features) or "no extension"),
        ("runs here", f"after it is compiled again: {obstacle}" if obstacle else "as it is"),
    ]


def _device_code(code: tuple[str, int] | None) -> list[tuple[str, str]]:
    return [("GPU code", f"{size(code[1])}, for {code[0].partition('-')[0]}")] if code else []


def _array(array: _core.ArrayParameter) -> str:
    shape = ", ".join("any" if length is None else str(length) for length in array.shape)
    unit = array.unit_axis
    strided = "any strides" if unit is None else f"stride 1 on axis {unit}"
    written = ", written" if array.written else ""
    order = f"packed as {array.packing}" if array.packing else "C order" if array.dense else strided
    return f"{array.dtype}[{shape}], {order}{written}"


def _result(result: _core.ResultType) -> str:
    return f"{result.dtype} " + (
        "scalar" if result.rank is None else f"array of rank {result.rank}"
    )
