"""What the methods of `ts.Packed` ask of the front end."""

from typing import Any

from tilestitch import _core, _packed
from tilestitch._front.table import FUNCTIONS, Entry
from tilestitch._front.traced import contains_traced, optional_value, value_of


def _product(x: Any, panels: Any, scales: Any, rows: range, terms: range) -> _core.Value:
    return _core.packed_matmul(
        value_of(x), value_of(panels), optional_value(scales), rows.start, len(rows), len(terms)
    )


FUNCTIONS[_packed.packed_product] = Entry("@", "", _product, True)
FUNCTIONS[_packed.are_constants] = Entry("[]", "", lambda *x: not contains_traced(x), True)
