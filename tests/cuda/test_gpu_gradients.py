import numpy as np
import pytest
import test_gradient_programs as programs
from differences import check_gradients, noise

import tilestitch as ts


def test_a_recurrence(on_gpu):
    check_gradients(programs.waves, noise(20), noise(20, seed=1))
    check_gradients(programs.ragged_in_place, noise(9, 2), np.array([0, 3, 3, 4, 9]))


def test_a_list_is_refused(on_gpu):
    with pytest.raises(ts.CompileError, match="list"):
        ts.grad(programs.stack_of_numbers)(noise(5))
