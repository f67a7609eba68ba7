"""Overflow checks and mixed scalars on the GPU."""

import numpy as np
import pytest
from conformance import agree

import tilestitch as ts

pytestmark = pytest.mark.usefixtures("on_gpu")


def test_python_ints_are_exact_or_raise():
    def f(x, y, narrow):
        total, best = 0, 100
        for i in range(len(x)):
            total += int(x[i]) * int(y[i])
        for v in narrow:
            best = max(best, v)
        return total, int(best * 3)

    x, narrow = np.arange(-20, 30), np.arange(9, dtype=np.uint8)
    for scale in (1, 2**40):
        agree(f, x * scale, x, narrow, dynamic=[True], interpret=False)
    compiled = ts.jit(f, dynamic=True)
    assert compiled(np.array([-(2**32)]), np.array([2**31]), narrow)[0] == -(2**63)
    for a, b in [(2**32, 2**31), (2**62, 2**62), (2**30, 2**30)]:
        with pytest.raises(OverflowError):
            compiled(np.full(50, a), np.full(50, b), narrow)
