import io
import os
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

from leakgym.sandbox.launched import BubblewrapProcess
from tests.support.processes import eventually


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize("said", ["", '{\n    "child-pid": PID'], ids=["nothing", "half"])
def test_a_bubblewrap_that_is_killed_as_it_starts_leaves_no_process(said):
    """A full pipe holds it between its fork and the word that lets its child go on."""
    reader, writer = os.pipe2(os.O_NONBLOCK)
    with suppress(BlockingIOError):
        while True:
            os.write(writer, bytes(4096))
    os.set_blocking(writer, True)
    command = ["bwrap", "--unshare-pid", "--die-with-parent", "--ro-bind", "/", "/", "--info-fd", str(writer), "true"]
    process = subprocess.Popen(command, pass_fds=[writer], start_new_session=True)
    assert eventually(psutil.Process(process.pid).children)
    [child] = psutil.Process(process.pid).children()
    try:
        os.kill(process.pid, signal.SIGKILL)
        assert eventually(lambda: has_ended(psutil.Process(process.pid)))
        assert not has_ended(child)
        BubblewrapProcess(process, io.BytesIO(said.replace("PID", str(child.pid)).encode()), None, "").close()
        assert eventually(lambda: has_ended(child), 20)
    finally:
        with suppress(psutil.NoSuchProcess):
            child.kill()
        os.close(reader)
        os.close(writer)
