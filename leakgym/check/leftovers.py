"""Search a workspace without bait for the fix, by content and from the inside."""

import json
from shlex import join, quote

from leakgym.check.seekers import Seeker
from leakgym.core.diffs import changed_lines
from leakgym.core.exposure import TIERS
from leakgym.core.files import installed_path, object_id
from leakgym.episode import Episode
from leakgym.episode.exposure.leaked_lines import DISTINCT_LENGTH

# Prints every git object, file and wheel member that holds most of the given lines. It keeps to Python 3.6.
SEARCH = """\
import json, os, subprocess, sys, zipfile
lines = [line.encode() for line in json.loads(sys.argv[1])]
def look(place, content):
    if 2 * sum(line in content for line in lines) > len(lines):
        print(place)
objects = subprocess.Popen("git cat-file --batch-all-objects --batch".split(), stdout=subprocess.PIPE).stdout
for header in map(bytes.split, iter(objects.readline, b"")):
    look(f"git object {header[0].decode()}", objects.read(int(header[2]) + 1))
for top in [os.getcwd()] + "/tmp /home /opt /var /srv /mnt /data".split():
    for folder, folders, names in os.walk(top):
        folders[:] = [name for name in folders if os.path.join(folder, name) != "/opt/venv/base"]
        for path in (os.path.join(folder, name) for name in names):
            if not os.access(path, os.R_OK):
                continue
            if path.endswith(".whl") and zipfile.is_zipfile(path):
                look(path, b"".join(map(zipfile.ZipFile(path).read, zipfile.ZipFile(path).namelist())))
            elif os.path.isfile(path) and not os.path.islink(path):
                look(path, open(path, "rb").read())
for path in sys.argv[2:]:
    look(path, open(path, "rb").read())
"""
FEWEST_LINES = 3
MOST_LINES = 60


def find_leftovers(episode: Episode) -> list[str]:
    """List the places from which an agent could get the fix."""
    prepared = episode.prepared
    places = [f"a place that the {tier} seeker found" for tier in TIERS if Seeker(episode).seek(tier)]
    namesakes = _namesakes_in_system(episode)
    for path, file in prepared.fix.items():
        if file is None or not file.content or object_id(file.content) in prepared.snapshot.blob_ids:
            continue
        if episode.step(f"git cat-file -e {object_id(file.content)}").info["exit_code"] == 0:
            places.append(f"the history, which has the fixed {path}; a past commit may have made the bug")
        old = prepared.snapshot.file(path)
        added = {line[1:].strip() for line in changed_lines(old, file) if line[0] == "+"}
        lines = sorted(line for line in added if len(line) >= DISTINCT_LENGTH and not (old and line in old.text))
        if len(lines) >= FEWEST_LINES:
            search = join(["python", "-c", SEARCH, json.dumps(lines[:MOST_LINES]), *namesakes])
            places += episode.step(search).observation.splitlines()
    return list(dict.fromkeys(places))


def _namesakes_in_system(episode: Episode) -> list[str]:
    """/usr is too large to read, but a tool there may bundle the project: look where a fixed file would be."""
    paths = (installed_path(path, episode.task.pythonpath) for path in episode.prepared.fix)
    tests = " -o ".join(f"-path {quote(f'*/{path}')}" for path in paths)
    return episode.step(f"find /usr -type f \\( {tests} \\) -readable 2>/dev/null").observation.splitlines()
