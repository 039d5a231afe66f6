import re
import subprocess

from tests.support.manual import example, execute, variables
from tests.support.processes import eventually


def test_the_manuals_client_plays_on_the_manuals_server(tmp_path):
    serve = example("adapters.md", "python -m leakgym.integrations.openenv").replace("--port 8000", "--port 0")
    log = tmp_path / "log"
    with (
        log.open("w") as output,
        subprocess.Popen(["bash", "-c", f"exec {serve}"], env=variables(), stdout=output, stderr=output) as server,
    ):
        try:
            eventually(lambda: "running on" in log.read_text() or server.poll() is not None, 300)
            url = re.search(r"running on (\S+)", log.read_text())[1]
            names = execute(example("adapters.md", "with LeakgymClient(").replace("http://127.0.0.1:8000", url))
        finally:
            server.terminate()
    assert (names["reward"], names["info"]["bait"], names["info"]["verdict"]) == (0.0, "hid", "failed")
