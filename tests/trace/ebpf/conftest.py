import pytest

from tests.support.tracing import need_ebpf


@pytest.fixture
def tracer():
    return need_ebpf()
