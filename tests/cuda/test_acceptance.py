"""The acceptance tests, as they are, with every call on the GPU."""

import pytest
from test_graph import *  # noqa: F403
from test_semantics import *  # noqa: F403
from test_workloads import *  # noqa: F403

pytestmark = pytest.mark.usefixtures("on_gpu")
