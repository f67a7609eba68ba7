"""The work of reading a function grows slowly with the nesting of its loops."""

import runpy

import numpy as np
import pytest
from conformance import agree

import tilestitch as ts
from tilestitch._front.statements import Statements

# How each level starts its total, and adds that of the level inside it.
TOTALS = {
    "scalars": ("t{0} = 0", "t{0} += t{1}", "x[0]"),
    "narrow scalars": ("t{0} = 0", "t{0} += t{1}", "np.float32(x[0])"),
    "arrays": ("t{0} = np.zeros(2)", "t{0} = t{0} + t{1}", "x"),
    "layouts": ("t{0} = x[::-1]", "t{0} = t{0} + t{1}", "x"),
    "lengths": ("t{0} = x * 1", "t{0} = t{0}[t{0} > t{1}.sum() - 9]", "x"),
    "functions": ("t{0} = [0, lambda: 1]", "t{0} = [t{0}[0] + t{1}[0], t{0}[1]]", "[x[0]]"),
    "tuples": ("t{0} = (0, 1)", "t{0} = (t{0}[0] + t{1}[0], 1)", "(x[0], 1)"),
    "all read": ("t{0} = 0", "t{0} += t{1}", "x[0] + {every}"),
}


def nest(tmp_path, kind, depth):
    start, add, innermost = TOTALS[kind]
    every = " + ".join(f"t{level}" for level in range(depth))
    lines = ["import numpy as np", "def f(x, n):"]
    for level in range(depth):
        indent = " " * (level + 1)
        lines += [indent + start.format(level), f"{indent}for _ in range(n):"]
    lines.append(" " * (depth + 1) + f"t{depth} = " + innermost.format(every=every))
    lines += [" " * (level + 2) + add.format(level, level + 1) for level in reversed(range(depth))]
    path = tmp_path / f"nest{depth}.py"
    path.write_text("\n".join([*lines, " return t0[0]" if kind == "functions" else " return t0"]))
    return runpy.run_path(path)["f"]


@pytest.mark.parametrize("kind", TOTALS)
@pytest.mark.usefixtures("interpreting")
def test_the_innermost_body_is_read_a_few_times_for_each_level(kind, tmp_path, monkeypatch):
    depth, lines, execute = 12, [], Statements.execute

    def counting(self, statements):
        lines.extend(statement.lineno for statement in statements[:1])
        execute(self, statements)

    monkeypatch.setattr(Statements, "execute", counting)
    agree(nest(tmp_path, kind, depth), np.ones(2), 1, dynamic=[False])
    assert 0 < lines.count(3 + 2 * depth) <= 3 * depth


@pytest.mark.parametrize("kind", TOTALS)
def test_nested_totals(kind, tmp_path):
    agree(nest(tmp_path, kind, 3), np.array([1.0, 2.0]), 2)


@pytest.mark.usefixtures("interpreting")
def test_the_types_of_one_loop_do_not_reach_another():
    def total_of(x):
        total = 0
        for value in x:
            total += value
        return total

    def f(narrow, wide):
        count = 0
        for _ in range(2):
            totals = [total_of(x) for x in (wide, narrow)]
            assert [total.dtype for total in totals] == [wide.dtype, narrow.dtype]
            count += totals[0]
        return count

    assert ts.jit(f)(np.ones(2, np.float32), np.ones(2)) == 4
