"""The acceptance tests, as they are, with every call on the GPU."""

import pytest
from conformance import FUZZING
from emulation import ON_HARDWARE
from test_graph import *  # noqa: F403
from test_semantics import *  # noqa: F403
from test_workloads import *  # noqa: F403

SLOW_TO_EMULATE = {
    "test_a_reader_waits_for_any_number_of_producers",
    "test_a_reused_buffer_is_read_before_it_is_overwritten",
    "test_offsets_past_two_to_the_31",
    "test_the_same_array_passed_twice",
}


@pytest.fixture(autouse=True)
def everything_on_gpu(on_gpu, request):
    if request.node.originalname in SLOW_TO_EMULATE and not (ON_HARDWARE or FUZZING):
        pytest.skip("too slow to emulate every time; see make fuzz")
