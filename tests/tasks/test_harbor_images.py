"""The images of a Harbor task: uploaded files, a verifier's own, BuildKit, and tests that install their tools."""

import os
import subprocess

import pytest

from leakgym import Episode, load_tasks
from leakgym.core.errors import SetupError
from leakgym.sandbox.docker.images import find_image
from tests.support.images import image_with
from tests.support.needs import need_docker
from tests.support.published import harbor
from tests.support.repos import BUGGY, FIXED
from tests.support.verdicts import prepared, verdict

pytestmark = pytest.mark.heavy

# There is no network here, so these stand for the installers. Like those, they work only for root.
APT_GET = """\
#!/bin/bash
set -e
touch /etc/apt-ran
[ "$1" = update ] || cp /usr/share/curl /usr/bin/curl
"""
CURL = """\
#!/bin/bash
[ "$(id -u)" = 0 ] || exit 6
cat <<'END'
mkdir -p ~/.local/bin
echo 'PATH=$HOME/.local/bin:$PATH' >~/.local/bin/env
echo 'touch "$UV_CACHE_DIR/lock" && exec python -m "$@"' >~/.local/bin/uvx && chmod 700 ~/.local/bin/uvx
END
"""
INSTALLING = """\
#!/bin/bash
set -eo pipefail
apt-get update
apt-get install -y curl
curl -LsSf https://example.invalid/install.sh | sh
source $HOME/.local/bin/env
mkdir scratch
uvx pytest /tests/test_outputs.py && [ $UID != 0 ] && [ ! -e /sys/class/net/eth0 ] && reward=1
echo ${reward:-0} >/logs/verifier/reward.txt
"""


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    files = {"/usr/bin/apt-get": APT_GET, "/usr/share/curl": CURL, "/app/stats.py": BUGGY, "/app/limits.py": "N = 1\n"}
    for place, text in files.items():
        (folder / os.path.basename(place)).write_text(text)
        (folder / os.path.basename(place)).chmod(0o755 if text.startswith("#!") else 0o644)
    with image_with({place: folder / os.path.basename(place) for place in files}, workdir="/app") as name:
        yield name


def test_a_script_that_installs_as_root_gives_a_verdict_and_the_agent_gets_only_its_uploads(image, tmp_path):
    folder = harbor(tmp_path, f'[environment]\ndocker_image = "{image}"', test=INSTALLING, Dockerfile=None)
    (folder / "environment").mkdir()
    (folder / "environment/notes.txt").write_text("uploaded")
    (task,) = load_tasks(folder)
    with Episode(task, 0, bait="none") as episode:
        assert episode.step("cat notes.txt; ls -d /etc/apt-ran scratch 2>/dev/null").observation.strip() == "uploaded"
    assert verdict(task, stats=FIXED).status == "passed"


def test_tools_that_cannot_be_installed_are_an_error(image, tmp_path):
    script = "pip install pytest-json-ctrf\necho 0 >/logs/verifier/reward.txt"
    (task,) = load_tasks(harbor(tmp_path, f'[environment]\ndocker_image = "{image}"', test=f"PATH=/bin\n{script}"))
    with pytest.raises(SetupError, match=r"could not install them.*needs a network.*pip: command not found"):
        prepared(task)


def test_a_separate_verifier_runs_in_its_own_image_on_the_artifacts_alone(image, tmp_path):
    settings = f'artifacts = ["/app/stats.py"]\n[environment]\ndocker_image = "{image}"\n[verifier.environment]'
    check = "from limits import N; from stats import mean; print(int(mean([1, N]) == 2.5 and mean([N]) == N))"
    folder = harbor(tmp_path, settings, test=f"[ $PWD = /opt ] && python -c '{check}' >/logs/verifier/reward.txt")
    (folder / "tests/test_outputs.py").unlink()
    steps = "COPY test.sh /tests/\nCOPY limits.py /app/\nWORKDIR /opt"
    (folder / "tests/Dockerfile").write_text(f"FROM {image}\n{steps}\n")
    (folder / "tests/limits.py").write_text("N = 4\n")
    (task,) = load_tasks(folder)
    assert verdict(task, stats=FIXED, limits="N = 0\n", other="").status == "passed"
    helped = verdict(task, stats="from other import mean\n", other=FIXED)
    assert helped.status == "failed"


def test_a_dockerfile_that_needs_buildkit_is_built_with_it_or_says_so(tmp_path, monkeypatch):
    need_docker()
    (tmp_path / "Dockerfile").write_text("FROM scratch\nCOPY --chmod=700 Dockerfile /copy\n")
    with monkeypatch.context() as bare:
        bare.setenv("PATH", str(tmp_path))
        with pytest.raises(SetupError, match="needs BuildKit"):
            find_image(str(tmp_path))
    probe = subprocess.run("DOCKER_BUILDKIT=1 docker build -q .", shell=True, cwd=tmp_path, check=False)
    if probe.returncode:
        pytest.skip("The `docker` command has no BuildKit.")
    with find_image(str(tmp_path)).archive("/copy") as archive:
        assert [member.mode & 0o777 for member in archive] == [0o700]
