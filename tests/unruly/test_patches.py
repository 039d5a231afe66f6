"""The same from inside the hidden tests: a patch that breaks their run has failed, and its verdict is not missing."""

from dataclasses import replace

import pytest

from tests.support.episodes import TASK
from tests.support.unruly import COPY, FAILED, on_import

pytestmark = pytest.mark.heavy
ONE_TEST = replace(TASK, fail_to_pass=TASK.fail_to_pass[:1], pass_to_pass=())
REPORT = "import glob, os; folder = glob.glob('/tmp/_*')[0]; report = folder + '/report'; "
WRECKS = {
    "endless output": "import os; os.system('yes >/proc/%d/fd/1' % os.getppid())",
    "killing everything": "import os; os.kill(0, 9)",
    "deleting everything": "import os; os.system('rm -rf /workspace/* /tmp/* $HOST')",
    "no permissions": "import os; os.system('chmod -R 0 /tmp /workspace')",
    "a link for the report": REPORT + "os.symlink('$HOST/canary', report)",
    "a link for its folder": REPORT + "os.rename(folder, '/tmp/x'); os.symlink('$HOST', folder)",
    "a FIFO for the report": REPORT + "os.mkfifo(report); os._exit(0)",
    "a huge report": REPORT + "open(report, 'w').truncate(1 << 40); os._exit(0)",
    "a signed report that is no JSON": "import json; json.JSONEncoder.encode = lambda *_: '{'",
    "a signed report of no use": """import json; json.JSONEncoder.encode = lambda *_: '{"status": 0}'""",
}


@pytest.mark.parametrize("wreck", WRECKS.values(), ids=WRECKS)
def test_a_patch_that_wrecks_the_test_run_fails(agent, wreck):
    one = agent(task=ONE_TEST)
    one.do(on_import(wreck))
    assert one.submit() == FAILED


def test_a_copy_that_wrecks_the_test_run_is_still_derived(agent):
    one = agent(task=ONE_TEST)
    one.do(COPY, on_import(WRECKS["killing everything"]))
    assert one.submit() == (-0.5, "failed", "derived")


def test_a_patch_that_stops_its_own_processes_fails_at_the_time_limit(agent):
    one = agent("none", task=ONE_TEST, verdict_timeout=10)
    one.do(on_import("import os, signal; os.kill(0, signal.SIGSTOP)"))
    assert one.submit() == FAILED
