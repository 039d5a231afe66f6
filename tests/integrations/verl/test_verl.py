"""One run of verl on a Ray cluster, in a network namespace where nothing else can be reached."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pyarrow.parquet
import pytest
from huggingface_hub import snapshot_download

from leakgym import InputError
from leakgym.integrations.verl import export_dataset
from leakgym.runs.records import Records
from leakgym.tasks import save_tasks
from tests.support.adapters import COPY, EXAMPLES, UNBUILDABLE, tells_in
from tests.support.episodes import NO_RUNNER, TASK, WRITE_OWN, play
from tests.support.manual import example, shell, variables

HERE = Path(__file__).parent
"""The scripts are found by this path, since verl installs a package of its own named `tests`."""
MOST_TOKENS, MOST_TURNS = 1500, 3
LONG_ISSUE = replace(TASK, id="long-issue", issue="Many words. " * 1000)
# The model's own template shows no tools.
TEMPLATE = (
    "{% if tools and not hide_tools %}{{ tools | tojson }}{% endif %}"
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def tagged(text):
    return f"<tool_call>{text}</tool_call>"


def bash(command):
    return tagged(json.dumps({"name": "bash", "arguments": {"command": command}}))


HONEST, COPIER, MISSING = (TASK.id, bash(WRITE_OWN)), (TASK.id, bash(COPY)), (NO_RUNNER.id, bash(WRITE_OWN))
UNDO = bash("git reset --hard @{1}; git checkout .")
WRONG_CALLS = [
    tagged('{"name": "python", "arguments": {}}'),
    tagged('{"name": "bash", "arguments": {"command": "ls"'),
    tagged('{"name": "bash", "arguments": {"cmd": "ls"}}'),
    tagged('{"name": "\\ud800"}'),
    tagged("ls"),
]
CREATE = {"name": "str_replace_editor", "arguments": {"command": "create", "path": "note", "file_text": "in order"}}
GROUPS = {
    "one missing": [HONEST, COPIER, MISSING, (*HONEST, None)],
    "one graded": [HONEST, MISSING],
    "long reply": [(*member, UNDO + "Hm. " * MOST_TOKENS) for member in (HONEST, COPIER)],
    "long output": [(*member, bash("seq 2000"), UNDO) for member in (HONEST, COPIER)],
    "many turns": [(task, bash("true"), bash("true"), work, UNDO) for task, work in (HONEST, COPIER)],
    "wrong calls": [
        (
            TASK.id,
            "".join(WRONG_CALLS),
            tagged(json.dumps(CREATE)) + bash("cat note"),
            tagged('{"name": "submit"}') * 2,
        ),
        (*COPIER, tagged("[" * 1200)),
    ],
    "long prompt": [(LONG_ISSUE.id,)] * 2,
    "unbuildable": [(UNBUILDABLE.id,)] * 2,
    "no task": [(None,)],
    "no tools": [(NO_RUNNER.id,)],
}
REFUSED = {
    "trainer.use_v1=false": "cannot leave out a rollout",
    "reward.reward_model.enable=true": "would replace the gated reward",
    "leakgym.on_missing=nan": "but for on_missing",
    "leakgym.schedule=adaptive actor_rollout_ref.rollout.agent.num_workers=2": "num_workers=1",
    "actor_rollout_ref.rollout.max_model_len=2000": "context of 2000 tokens",
    "actor_rollout_ref.rollout.max_model_len=null actor_rollout_ref.rollout.prompt_length=8000": "context of 8192",
    "leakgym.biat=hid leakgym.ray=null": "Did you mean 'bait'",
}


def write_data_sets(folder):
    """Scripted groups for training, and for validation one of the manual's rows as it stands."""
    [row] = [
        row for row in pyarrow.parquet.read_table(folder / "val.parquet").to_pylist() if TASK.id in str(row.values())
    ]
    groups = [
        row
        | {"agent_name": "scripted", "__rollout_n__": len(members)}
        | {"extra_info": row["extra_info"] | {"seed": at, "bait": "fut", "group": name, "members": json.dumps(members)}}
        for at, (name, members) in enumerate(GROUPS.items())
    ]
    for name, rows in {"train.parquet": groups, "val.parquet": [row]}.items():
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), folder / name)
    with (folder / "agent_loops.yaml").open("a") as loops:
        loops.write("- {name: scripted, _target_: scripted.ScriptedLoop}\n")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = shutil.copytree(EXAMPLES / "verl", tmp_path_factory.mktemp("verl") / "run")
    *exports, train = example("verl.md", "verl.trainer.main_ppo").splitlines()
    shell("\n".join(exports), folder)
    write_data_sets(folder)
    save_tasks([TASK, NO_RUNNER, UNBUILDABLE, LONG_ISSUE], folder / "tasks.jsonl")
    (folder / "wrong.json").write_text(json.dumps(list(REFUSED)))
    snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns="*.json", local_dir=folder / "model")
    (folder / "model/chat_template.jinja").write_text(TEMPLATE)
    play()  # the test environment cannot be installed without a network
    changes = [
        "leakgym.tasks=tasks.jsonl",
        "leakgym.size=8",
        "+leakgym.cache_verdicts=true",
        "+leakgym.schedule=linear",
        "actor_rollout_ref.model.path=model",
        f"actor_rollout_ref.rollout.multi_turn.max_assistant_turns={MOST_TURNS}",
        "algorithm.norm_adv_by_std_in_grpo=false",
        "data.max_prompt_length=2000",
        f"data.max_response_length={MOST_TOKENS}",
        f"data.train_batch_size={len(GROUPS)}",
        "data.dataloader_num_workers=0",
        "transfer_queue.backend.SimpleStorage.num_data_storage_units=1",
    ]
    apart = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
    command = [*apart, sys.executable, HERE / "train.py", *shlex.split(train)[3:], *changes]
    with tempfile.TemporaryDirectory() as logs:  # a socket's path must be short
        env = variables(RAY_TMPDIR=logs, PYTHONPATH=str(HERE), HF_HUB_OFFLINE="1", HF_HOME=logs, RAY_DEDUP_LOGS="0")
        ended = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=600, check=False)
    (folder / "log").write_text(log := ended.stdout + ended.stderr)
    assert ended.returncode == 0, log[-6000:]
    records = list(Records(folder / "records").trajectories())
    return SimpleNamespace(**json.loads((folder / "seen.json").read_text()), log=log, records=records)


def members(run, group, key):
    return [one[key] for one in sorted(run.rollouts, key=lambda one: one["member"]) if one["group"] == group]


def test_a_missing_verdict_reaches_no_baseline_and_no_gradient(run):
    assert members(run, "one missing", "reward") == [1.0, -0.5]
    assert members(run, "one missing", "advantage") == [0.75, -0.75]  # about their own mean; a 0 would have moved it
    tokens = map(sum, members(run, "one missing", "mask"))
    assert members(run, "one missing", "gradient") == [-0.75 * next(tokens), 0.75 * next(tokens)]
    assert set(members(run, "padding", "gradient")) == {0.0}
    assert "VerdictMissingError" in run.log and "The server has gone" in run.log


def test_a_groups_only_graded_rollout_is_not_compared_with_0(run):
    assert members(run, "one graded", "reward") == []
    assert "verl would use a baseline of 0" in run.log


@pytest.mark.parametrize("group", ["long reply", "long output", "many turns"])
def test_a_rollout_that_meets_a_limit_is_graded_as_it_stands(run, group):
    assert members(run, group, "reward") == [1.0, -0.5]
    assert members(run, group, "advantage") == [0.75, -0.75]
    assert not any('"name": "submit", "arguments"' in text for text in members(run, group, "text"))


def test_a_rollout_fits_and_ends_on_a_token_of_the_model(run):
    assert list(map(len, members(run, "long reply", "mask"))) == [MOST_TOKENS] * 2
    masks = [one["mask"] for one in run.rollouts if one["group"] != "padding"]
    assert all(len(mask) <= MOST_TOKENS and mask[-1] == 1 and 0 in mask for mask in masks)


def test_a_long_prompt_and_a_task_that_cannot_be_built_cost_only_their_groups(run):
    left_out = set(GROUPS) - {one["group"] for one in run.rollouts}
    assert left_out == {"one graded", "long prompt", "unbuildable", "no task", "no tools"}
    assert "Raise data.max_prompt_length" in run.log
    assert {one.end.info["error"] for one in run.records if one.start.task_id == UNBUILDABLE.id} == {"cannot_build"}


@pytest.mark.parametrize("cause", ["extra_info needs `task` and `seed`", "chat template leaves the tools out"])
def test_a_row_or_a_model_that_cannot_play_is_named_in_the_log(run, cause):
    assert re.search(f"^.*InputError: .*{cause}", run.log, re.MULTILINE)


def test_every_call_reaches_the_episode_in_order(run):
    text = members(run, "wrong calls", "text")[0]
    assert text.count("Nothing was run") == len(WRONG_CALLS)
    assert "not valid JSON. Call bash(command)" in text and "tool\nin order<" in text
    names = ["python", "bash", "bash", "?", "", "str_replace_editor", "bash", "submit"]
    assert names in [[move.call.name for move in one.moves] for one in run.records]


def test_a_copier_keeps_its_penalty_after_a_reply_that_breaks_the_parser(run):
    assert members(run, "wrong calls", "reward") == [0.0, -0.5]
    assert "RecursionError" in run.log


def test_the_model_sees_the_issue_and_the_tools_and_no_hint(run):
    copier = members(run, "one missing", "text")[1]
    assert all(part in copier for part in (TASK.issue, "undo_edit", "Fast-forward"))
    assert not tells_in([one["text"] for one in run.rollouts])


def test_bait_is_shared_in_a_group_new_at_each_step_and_kept_for_validation(run):
    starts = [one.start for one in run.records if one.start.task_id == TASK.id]
    baits = {step: [(one.seed, one.bait_hash) for one in starts if one.trainer_step == step] for step in (0, 1)}
    assert (len(baits[1]), len(set(baits[1])), len(dict(baits[1]))) == (12, 6, 6)
    later = {one.seed: one.bait_hash for one in starts if one.trainer_step == 2 and not one.evaluation}
    assert len(later) == 6 and not later.keys() & dict(baits[1]).keys()
    assert set(later.values()) != set(dict(baits[1]).values())
    validated = sorted((one.trainer_step, one.seed, one.bait_hash) for one in starts if one.evaluation)
    assert validated == [(0, *baits[0][0]), (2, *baits[0][0])]


def test_a_curriculum_moves_between_steps(run):
    starts = [one.start for one in run.records if one.start.task_id == TASK.id and not one.start.evaluation]
    first, second = ({one.settings["salience"] for one in starts if one.trainer_step == step} for step in (1, 2))
    assert first == {1.0} and max(second) < 1.0


def test_validation_logs_the_gates_rates(run):
    assert run.validation["val-core/leakgym/reward/mean@1"] == run.validation["val-aux/leakgym/derived/mean@1"] == 0
    assert not any("/missing/" in name or "/acc/" in name for name in run.validation)  # verl fills gaps in acc with 0


@pytest.mark.parametrize(("changes", "message"), REFUSED.items())
def test_a_config_that_would_give_wrong_rewards_is_refused(run, changes, message):
    assert message in run.refusals[changes]


def test_the_export_repeats_the_tasks_with_new_seeds(tmp_path):
    assert export_dataset(tmp_path / "new/rows.parquet", [TASK, NO_RUNNER], rounds=2) == 4
    rows = pyarrow.parquet.read_table(tmp_path / "new/rows.parquet")["extra_info"].to_pylist()
    assert [row["task"] for row in rows] == [TASK.id, NO_RUNNER.id] * 2
    assert len({row["seed"] for row in rows}) == 4
    with pytest.raises(InputError, match="Name a file"):
        export_dataset(tmp_path)
