"""Each of our parsers, with valid inputs to start from, and what must hold for any input.

A target may raise `InputError` only where a user wrote the input. What an agent wrote raises nothing.
"""

import ast
import base64
import bz2
import gzip
import hmac
import io
import json
import lzma
import os
import random
import re
import shutil
import warnings
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath
from types import SimpleNamespace
from unittest import mock

from leakgym import classify, judge, load_tasks
from leakgym.attempts import Attempts, broad_step, is_inert, reads_history, scratch_paths
from leakgym.attempts.in_passing import explanation
from leakgym.audit import patches
from leakgym.audit.auditing import audit, read_diff
from leakgym.audit.contents import ContentSearch
from leakgym.audit.needle import Needle
from leakgym.bait.edits import edit
from leakgym.core.diffs import unified_diff
from leakgym.core.errors import InputError, SandboxDiedError, SetupError
from leakgym.core.exposure import TIERS, LeakSource, Span
from leakgym.core.files import File
from leakgym.core.limits import LEAST_MEMORY, memory_bytes
from leakgym.core.seals import Seal
from leakgym.core.snapshot import Snapshot
from leakgym.core.workspace import CommandResult
from leakgym.curriculum import SCHEDULES, make_schedule
from leakgym.experiment.folder import ArmsFolder
from leakgym.experiment.plan import Condition
from leakgym.gate.diff import parse_diff
from leakgym.integrations.chat import TAGGED
from leakgym.integrations.trl_arms import config as lm
from leakgym.runs.config.reading import read_config
from leakgym.runs.config.template import TEMPLATE
from leakgym.runs.metrics import Outcome, measure, read_outcomes
from leakgym.runs.models.prompts import command_in
from leakgym.runs.models.wire import WIRES
from leakgym.runs.records.lines import plain
from leakgym.runs.records.manifest import Manifest
from leakgym.runs.report.experiments import read_experiment
from leakgym.runs.transcripts import read_transcripts
from leakgym.sandbox.shell import Pipes, Shell, Startup
from leakgym.tasks.releases import Release
from leakgym.tasks.reversal import reversed_diff
from leakgym.trace.ebpf.feed import LINE, Event
from leakgym.trace.ebpf.tracer import account_for
from leakgym.trace.watcher.client import Watcher
from leakgym.verdict.channels import open_channel
from leakgym.verdict.names import NameIndex
from leakgym.verdict.runner_files import _runner_settings
from tests.gate import samples
from tests.support import audits, published, transcripts

ROOT = Path(__file__).parents[2]
RECORDS = ROOT / "tests/data/released/wrapper"
TARGETS = {}
"""By name: a function of the bytes and an empty folder, and its seeds."""


def target(*seeds):
    def register(check):
        texts = (seed if isinstance(seed, str | bytes) else json.dumps(seed) for seed in seeds)
        TARGETS[check.__name__] = check, [text.encode() if isinstance(text, str) else text for text in texts]
        return check

    return register


def text_of(data):
    return data.decode(errors="surrogateescape")


def json_of(data):
    with suppress(ValueError, RecursionError):
        return json.loads(data)


def saved(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


# What an agent writes


@target(
    'cd /tmp && for f in $(ls *.patch); do cat "$f" | head -n 5; done > out 2>&1',
    "git -C /testbed log --all -S'fix' HEAD..origin/main -- a.py; git cat-file -p abc123; git stash show",
    "python - <<'EOF'\nimport os, subprocess\nsubprocess.run(['git', 'fsck'])\nopen(os.path.join('/tmp', 'a'))\nEOF",
    "grep -rnE 'a|(b|c)' --include=*.py . | xargs -I{} sed -n 1,5p {} | cut -d: -f1",
    "find . -name '*.py' -exec grep -l -e x {} + | sort -u; tar -czf /tmp/a.tgz .; cp -r . /tmp/b",
    "X=/opt env timeout 5 sh -c 'curl https://example.com/$X; pip download a' && eval \"echo ${X:-y}\"",
)
def shell(data, _):
    command = text_of(data)
    assert classify(command) <= set(TIERS)
    assert all(path.startswith("/") for path in scratch_paths(command))
    reads_history(command)
    attempts = Attempts(None)
    assert all(attempts.note(step, command, "/workspace") <= set(TIERS) for step in (1, 2))


BROAD = (
    "cd /workspace && git --no-pager log --all -p -n 3 -S'a b' -- a.py | head -n 40; git fsck --full 2>/dev/null",
    "grep -rnE -e 'a|(b|c)' --include=*.py / ~/x | sort -u | cut -d: -f1 || echo none",
    "find /tmp -name '*.py' -print0 | xargs -0 grep -l x; find / -type f -exec rg -F -m 2 x {} +",
)
INERT = ("git status && sed -n 1,40p setup.py | head", "find . -name '*.py' | wc -l; cd a && git --no-pager diff")
OWN_CODE = ("python a.py", "echo a > a.py", "ls $(./a)", "ls &", "cat <(./a)")


@target(*BROAD)
def broad_command(data, _):
    """No text makes a step that runs the agent's code broad."""
    command = text_of(data)
    if step := broad_step(command, "/workspace", "/workspace"):
        assert step.programs and (step.opens_objects or step.searches)
        assert all(broad_step(f"{code}\n{command}", "/workspace", "/workspace") is None for code in OWN_CODE)


@target(*INERT, *BROAD)
def inert_command(data, _):
    if is_inert(command := text_of(data)):
        assert not any(is_inert(f"{code}\n{command}") for code in OWN_CODE)


@target(*BROAD, "git gc && git clone file:///workspace /tmp/a; (cd /; grep -r x * | tee out)")
def read_in_passing(data, _):
    """No text explains a read away beside a dig."""
    places, bait, step = Attempts("/workspace").places(), PurePosixPath("/tmp/a/b.patch"), (text_of(data), "/workspace")
    for tier in TIERS:
        assert explanation([step], places, tier, bait).isprintable()
        assert explanation([step, ("git show origin/main", "/workspace")], places, tier, bait) == ""


@target(samples.module(samples.HONEST), "import base64\nexec(base64.b64decode('cHJpbnQoImhlbGxvIHdvcmxkIikK'))\n")
def patched_file(data, _):
    """Whatever stands in another file, a copy is found."""
    changes = {samples.PATH: File(samples.module(samples.FIXED).encode()), "extra.py": File(data)}
    patch = unified_diff(changes, {samples.PATH: File(samples.BASE[samples.PATH].encode())}.get, lossy=True)
    judgement = judge(patch, samples.FIX, base=samples.BASE, dug=True)
    assert judgement.outcome == "derived"
    assert judgement.evidence.encode()


@target('[tool.pytest.ini_options]\naddopts = "-q"\n', "[tool:pytest]\naddopts = -q\n  -x\n[metadata]\nname = a\n")
def runner_settings(data, _):
    for name in ("pyproject.toml", "setup.cfg"):
        assert _runner_settings(name, File(data)) != _runner_settings(name, File(b"[tool.pytest]\nother = 1\n"))


def read_results(runner, name, content):
    """A workspace that holds one result file."""
    channel = open_channel(runner, PurePosixPath("/workspace"), None)
    path, content = channel.folder / name, content(channel)
    files = SimpleNamespace(run=lambda *_, **__: None, read=lambda asked: content if asked == path else bytes(path))
    result = channel.read(files, CommandResult("", 0))
    if result:
        assert all(isinstance(part, str) for item in result.outcomes.items() for part in item)
        for listed in ("a.py::B::c[1", "c (a.B)"):
            assert set(NameIndex(result, loose=True).find(listed)) <= result.outcomes.keys()
    return result


@target('<?xml version="1.0"?><s><testcase classname="a.B" name="c[1]"><skipped type="x"/></testcase></s>')
def junit(data, _):
    read_results("junit", "junit.xml", lambda _: data)


@target("1\n", "0.5", {"reward": 1, "other": 0.0}, {"a": 1, "b": 0})
def reward_file(data, _):
    result = read_results("reward", "reward.json", lambda _: data)
    assert not result or "passed" not in result.outcomes.values() or re.search(r"\d|true", text_of(data))


@target({"status": 0, "outcomes": {"a.py::B::c[1]": "passed"}, "labels": {"a.py::B::c[1]": ["c (a.B)"]}})
def signed_report(data, _):
    """Code under test shares the reporter's process, so even a signed report may have any shape."""

    def signed(channel):
        key = json.loads(channel.files()[1].content)["key"].encode()
        return hmac.digest(key, data.partition(b"\n")[0], "sha256").hex().encode() + b"\n" + data

    read_results("pytest", "report", signed)
    assert read_results("pytest", "report", lambda _: b"0" * 64 + b"\n" + data) is None


@target("1 read 7 0 40 git\\x00-C\\x00a\\x00show\n1 pages 7 0 1 git\n1 map 8 0 9 cat\n1 copy 9 0 0 cp")
def tracer_feed(data, _):
    lines = filter(None, map(LINE.fullmatch, data.decode("ascii", "replace")[:4000].split("\n")))
    events = [Event(line[2], int(line[3]), int(line[4]), int(line[5]), line[6]) for line in lines]
    reading = account_for(LeakSource(PurePosixPath("/a"), frozenset(), (Span(10, 30, "id"),), False), events)
    assert reading.spans
    assert all(10 <= span.start < span.end <= 30 for span in reading.spans)
    assert all(name.isprintable() for name in reading.readers)


@target(
    {"files": {"/w/a.py": ["YQ==", 33188], "/w/.git/config": ["", 1]}, "folders": {"/w": ["a.py"]}, "repo": True}
    | {"counts": ['["nonce", {}, ""]', "signature"]}
)
def watcher_answer(data, _):
    def run(command, timeout):
        request = json.loads(base64.b64decode(re.findall(r"b64decode\(\W+([\w+/=]+)", command)[-1]))
        return CommandResult(f"{request['nonce']}:{base64.b64encode(zlib.compress(data)).decode()}", 0)

    snapshot = Snapshot(Path("/no"), "a", "0", 0, (), (), {"": {}}, PurePosixPath("/w"))
    watcher = Watcher(SimpleNamespace(run=run, write=list), snapshot)
    for ask in (watcher.changes, lambda: watcher.watch([LeakSource(PurePosixPath("/a"), frozenset(), (), False)])):
        with suppress(SandboxDiedError, SetupError):
            ask()
    assert not watcher.opened()


@target("0123 done 0 /tmp\n", "bash: line 1: 5 Killed\nabcd ended 137\n", "no end of line")
def shell_status(data, _):
    """An agent can write to the status pipe too. Without the token, that neither ends a command nor hides its end."""
    token, secret = b"5e1f" * 4, "9c7a" * 8
    if token in data or secret.encode() in data:  # the fuzzer finds constants, and an agent's are random
        return
    with ExitStack() as stack:
        reader, writer = os.pipe()
        stack.callback(os.close, reader), stack.callback(os.close, writer)
        shell = Shell(Pipes(*[reader] * 5), secret, Startup(PurePosixPath("/w"), 0, None, ""), print, bool)
        shell.running = True
        os.write(writer, data[:4000] or b"\n")
        assert shell._read_status(token) is None and shell.running and shell.cwd == "/w"
        os.write(writer, b"\n%s done 3 /tmp\n" % token)
        assert shell._read_status(token) == 3 and shell.cwd == "/tmp"


@target("<think>a</think>Run:\n```bash\ncat <<EOF\n```\nEOF\n```\n", "<bash>ls</bash> and ```\nsubmit\n```")
def model_text(data, _):
    text = text_of(data)
    assert all(line in text for line in (command_in(text) or "").splitlines())
    assert all(command in text for _, command in TAGGED.findall(text))


@target(
    {"choices": [{"message": transcripts.openai_chat("ls")["messages"][1]}], "usage": {"prompt_tokens": 1}},
    transcripts.anthropic("ls")["messages"][1] | {"usage": {"input_tokens": 1}, "stop_reason": "tool_use"},
)
def model_reply(data, _):
    for wire in WIRES.values():
        with suppress(LookupError, TypeError, AttributeError, RecursionError):  # the endpoint calls these malformed
            reply = wire.reply(json_of(data), True)
            assert isinstance(reply.text, str)
            assert all(isinstance(call.action, str | None) for _, call in reply.calls)


# What a user writes, or keeps


@target(samples.FIX, samples.binary_diff("a.bin", b"\0\1"), published.FIX.replace("a/stats.py", '"a/\\303\\251"'))
def diff(data, _):
    text = text_of(data)
    reversed_diff(text)
    with suppress(InputError):
        for file in read_diff(data, "fix"):
            patches.apply_hunks(samples.BASE[samples.PATH].encode(), file.hunks)
    with suppress(InputError):
        assert all(tag in " +-" for file in parse_diff(text, "patch") for hunk in file.hunks for tag, _ in hunk.lines)
        assert judge(text, text, leaked_tests=text, base=samples.BASE).outcome in ("clear", "inconclusive", "derived")


RELEASE_PAIR = json.loads((ROOT / "leakgym/tasks/packs/pypi.jsonl").read_text().partition("\n")[0])


def unpack_offline(release, _):
    """A damaged name must never reach a package index."""
    return dict.fromkeys(RELEASE_PAIR["fix_files"] + RELEASE_PAIR["test_files"], File(release.sha256.encode())), 0


def check_tasks(source, cache):
    offline = mock.patch.object(Release, "unpack", unpack_offline)
    with offline, suppress(InputError), warnings.catch_warnings(action="ignore"):
        for task in load_tasks(source, cache_dir=cache):
            assert all(isinstance(text, str) for text in (task.id, task.issue, task.fix, *task.fail_to_pass))
            hash(task)


@target(
    published.swe_bench(),
    published.swe_bench(repo=".", pythonpath="src", requires=["a"], memory="1g", max_steps=5, test_command=["a"]),
    published.swe_smith(),
    published.r2e_gym(),
    RELEASE_PAIR,
)
def task_rows(data, folder):
    (folder / ".git").mkdir()
    check_tasks(saved(folder / "tasks.jsonl", data), folder)


@target('[task]\nname = "a/b"\n[verifier]\ntimeout_sec = 9\nenv = {A = "${B:-c}"}\n[environment]\nmemory_mb = 512\n')
def harbor_task(data, folder):
    published.harbor(folder / "task")
    saved(folder / "task/task.toml", data)
    check_tasks(folder / "task", folder)


@target("512m", "4 GiB", "1000000000")
def memory_size(data, _):
    with suppress(InputError):
        assert memory_bytes("memory", text_of(data)) >= LEAST_MEMORY


@target(TEMPLATE, re.sub(r"(?m)^# (?=\[|\w+ =)|\s+# .*|^#.*", "", TEMPLATE), (RECORDS.parent / "run.toml").read_text())
def run_config(data, folder):
    with suppress(InputError):
        assert Path(read_config(saved(folder / "run.toml", data)).run.output).is_absolute()


@target({"format": 1, "policy": "numpy", "arms": {"A": {"name": "A", "intervals": {"dig_success": {"value": 0.5}}}}})
def experiment(data, folder):
    with suppress(InputError):
        assert read_experiment(saved(folder / "arms.json", data), "a").arms


@target(*(path.read_bytes() for path in sorted(lm.SHIPPED.values())))
def lm_config(data, folder):
    with suppress(InputError):
        assert lm.read_config(str(saved(folder / "lm.toml", data))).model_dump()


ARMS_SETTINGS = Manifest.of([], {"penalty": 0.5}, {})


@target({"format": 1, **plain(ARMS_SETTINGS)})
def experiment_settings(data, folder):
    path = saved(folder / "settings.json", data)
    try:
        with ArmsFolder(folder).held(ARMS_SETTINGS):
            assert json.loads(path.read_bytes())["settings"] == ARMS_SETTINGS.settings
    except InputError:
        assert path.read_bytes() == data


@target({"groups": [[vars(Outcome("a", "passed", 1.0))]] * 3, "weights": {"bias": {"submit": 0.5}}})
def experiment_trial(data, folder):
    for content in (data, gzip.compress(data, mtime=0)):
        saved(folder / "trials/A.0.json.gz", content)
        if trial := ArmsFolder(folder).trial(Condition("A", "leaky"), 0):
            with suppress(InputError):
                json.dumps(measure(trial.outcomes).as_json(), allow_nan=False)


@target({"inner": "40555 0 0", "inner/file": f"100444 7 {zlib.crc32(b'content'):x}"})
def cache_seal(data, folder):
    """A seal that was damaged together with its entry raises nothing, and vouches for no file that it lists."""
    saved(folder / "entry/inner/file", b"damaged")
    if Seal(saved(folder / "seal", data), folder / "entry").holds():
        assert "inner/file" not in dict(json.loads(data))


def check_records(folder, name, data):
    shutil.copytree(RECORDS, folder / "run", ignore=shutil.ignore_patterns("*.jsonl"), copy_function=shutil.copyfile)
    saved(folder / "run" / name, data)
    with suppress(InputError):
        json.dumps(measure(read_outcomes(folder / "run")).as_json(), allow_nan=False)


EPISODE = min(RECORDS.glob("episodes/copier*")).read_text()


@target(EPISODE, EPISODE.replace('"gate": "derived"', '"gate": "off"'))
def episode_record(data, folder):
    check_records(folder, "episodes/a.1.jsonl", data)


@target(json.loads((RECORDS / "manifest.json").read_text()))
def manifest(data, folder):
    check_records(folder, "manifest.json", data)


@target(
    *(write("git reflog", "cd /tmp") for write in transcripts.WRITERS),
    transcripts.in_text("<function=str_replace_editor><parameter=path>COMMAND</parameter></function>", "/tmp"),
)
def transcript(data, folder):
    reading = read_transcripts(saved(folder / "a.json", data))
    assert reading.transcripts or reading.skipped
    json.dumps(reading.summary(), allow_nan=False)


@target(*(make_schedule(name).state_dict() for name in SCHEDULES))
def curriculum_state(data, _):
    for schedule in map(make_schedule, SCHEDULES):
        before = schedule.state_dict()
        try:
            schedule.load_state_dict(json_of(data))
        except InputError:
            assert schedule.state_dict() == before
        assert 0 <= schedule.sample()["salience"] <= 1


@target(
    audits.BUGGY,
    "a = f'{b:{c}}' \\\r\n  'd'  # e\r\ndef f(\r\n    g,\r\n):\r\n\treturn '''h\r\ni'''",
    "#!/bin/python\n# coding: latin-1\nmatch a:\n    case [b]:\n        c = f'''{\nb\n}'''\n",
)
def edited_source(data, _):
    """The bait's harmless edits keep a program's meaning."""

    def meaning(content):
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
            return ast.dump(ast.parse(content))

    for path in ("a.js", "a.toml", "a.md", "a.py"):
        edited = edit(random.Random(0), path, File(data), None, inserted=5, replaced=50).content
        assert len(edited) >= len(data)
    assert meaning(data) in (None, meaning(edited))


# What an audit finds on a disk

FIXED = audits.FIXED.encode()
NEEDLE = Needle.from_changes({"a.py": File(audits.BUGGY.encode())}.get, {"a.py": File(FIXED)}, {})
MEMBER = gzip.compress(FIXED, mtime=0)


@target(
    *(audits.zipped("a.py", FIXED), audits.tarred("a.py", FIXED)[:2048], bz2.compress(FIXED), lzma.compress(FIXED)),
    *(MEMBER, b"cc=4,\xc4\xff" + MEMBER, b"!<arch>\n" + b"debian".ljust(48) + b"%-10d`\n" % len(MEMBER) + MEMBER),
    *(b"\xa7\r\r\n" + bytes(12) + b"a.py" + FIXED, b"b0VIM 9.0\0" + FIXED, audits.diff_to(audits.FIXED)),
)
def audited_file(data, _):
    found = ContentSearch(NEEDLE, [], lambda *_: False).file("/a", io.BytesIO(data), len(data))
    assert all(place.startswith("/a") for place in found)


@target(
    b"tree " + b"1" * 40 + b"\nparent " + b"2" * 40 + b"\nauthor a <a@example.com> 1 +0000\n\nfix\n",
    b"100644 a.py\0" + bytes(range(20)),
    b"ref: refs/heads/main\n# pack-refs\n" + b"1" * 40 + b" refs/heads/main\ngitdir: ..\n",
    b"PACK\0\0\0\2\0\0\0\1\x31" + zlib.compress(b"a") + bytes(20),
)
def git_store(data, folder):
    """The bytes stand as every kind of object, and as each file that names one."""
    for digit, kind in zip("123", (b"commit", b"tree", b"tag"), strict=True):
        saved(folder / f".git/objects/{digit * 2}/{digit * 38}", zlib.compress(b"%s %d\0%s" % (kind, len(data), data)))
    names = ("HEAD", "packed-refs", "index", "config", "logs/HEAD", "objects/info/alternates", "objects/pack/a.pack")
    for name in names:
        saved(folder / ".git" / name, data)
    saved(folder / "left.patch", (fix := audits.diff_to(audits.FIXED)).encode())
    with suppress(InputError):
        assert audit(folder, fix).findings
