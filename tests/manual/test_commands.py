"""Each page's commands run in order, in a folder that holds the files which they name."""

import json
import re
import shlex
import sys
from contextlib import ExitStack

import pytest

from tests.support.episodes import TASK
from tests.support.images import image_with
from tests.support.manual import BLOCKS, PAGES, ROOT, claimed, shell
from tests.support.repos import as_row, stats_repo, stats_task

# What a command gets added, so that it takes seconds and still has work to do.
ADDED = {
    r"leakgym check$": lambda: f"--task {TASK.id} --quick",
    r"leakgym check tasks.jsonl --task": lambda: "--quick",
    r"leakgym check starter --red-team": lambda: f"--task {TASK.id} --copies 2 --quick",
    r"leakgym tasks synth": lambda: "--limit 2",
    r"leakgym run --ray": lambda: "--output on-ray",
    r"leakgym arms --quick": lambda: "--seeds 1 --groups 1 --group-size 2 --evaluations 1 --penalties --saliences",
}
# These run for minutes, start the tests again or change the machine, so only their words are checked.
FOR_DEVELOPERS = re.compile(r"(sudo )?(\.ci/|make |python (-m )?(benchmarks|tests)|pip install|docker )")
IN_PROSE = re.compile(r"`((?:sudo |\.ci/with-docker )?python (?:-m )?(?:benchmarks|tests)[^`]*)`")
STOP_AFTER_PARSING = """
import argparse, runpy, sys
parse = argparse.ArgumentParser.parse_args
argparse.ArgumentParser.parse_args = lambda *given: (parse(*given), sys.exit("parsed"))
del sys.argv[0]
if sys.argv[0] == "-m":
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__")
else:
    sys.path[0] = "benchmarks"
    runpy.run_path(sys.argv[0], run_name="__main__")
"""


def lines_of(page):
    blocks = [one for one in BLOCKS if (one.page, one.language) == (page, "sh") and one not in claimed()]
    return [re.sub(r"\s+# .*", "", line) for one in blocks for line in one.text.replace("\\\n", " ").splitlines()]


def for_users(page):
    return [line for line in lines_of(page) if not FOR_DEVELOPERS.match(line)]


def for_developers():
    in_prose = (" ".join(found.split()) for page in PAGES for found in IN_PROSE.findall(page.read_text("utf-8")))
    return sorted({*in_prose, *(line for page in PAGES for line in lines_of(page.name) if FOR_DEVELOPERS.match(line))})


@pytest.mark.heavy
@pytest.mark.parametrize("page", [page.name for page in PAGES if for_users(page.name)])
def test_a_pages_commands_succeed(page, tmp_path):
    repo = tmp_path / "path/to/repo"
    task = stats_task(repo, stats_repo(repo), id="my-task-1")
    for name, text in {
        "fix.patch": task.fix,
        "tests.patch": task.tests,
        "tasks.jsonl": json.dumps(as_row(task)),
    }.items():
        (tmp_path / name).write_text(text)
    script = "\n".join(
        " ".join([line, *(more() for pattern, more in ADDED.items() if re.match(pattern, line))])
        for line in for_users(page)
    )
    with ExitStack() as stack:
        if "my-image:latest" in script:
            script = script.replace("my-image:latest", stack.enter_context(image_with({"/testbed": repo})))
        assert shell(script.replace("4f2a9c1", task.base_commit), tmp_path)


@pytest.mark.heavy
@pytest.mark.parametrize("command", for_developers())
def test_a_developers_command_is_understood(command):
    words = shlex.split(command.removeprefix("sudo ").removeprefix(".ci/with-docker "))
    if words[0] == "python":
        script = shlex.join([sys.executable, "-c", STOP_AFTER_PARSING, *words[1:]])
        assert shell(f"{script} 2>&1", ROOT, status=1).endswith("parsed\n")
    elif words[0] == "make":
        assert shell(f"{command} --dry-run", ROOT)
    elif words[0] == "pip":
        extra = re.search(r"\[(.*)\]", command)[1]
        assert f"\n{extra} = [" in (ROOT / "pyproject.toml").read_text()
    elif words[0] == "docker":
        shell(re.search(r"\$\((.*)\)", command)[1], ROOT)  # the listing, and not the removal
    else:
        shell(f"test -x {words[0]} && bash -n {words[0]}", ROOT)
