"""Settings that must precede the frameworks' start, and the one fixture over all routes."""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")

import pytest

pytest.register_assert_rewrite("routes")

from routes import ROUTES  # noqa: E402


@pytest.fixture(params=ROUTES.values(), ids=ROUTES)
def route(request):
    """`initium.sample` by one route, giving a NumPy array. A missing framework fails the test."""
    return request.param
