"""What a language-model experiment settles before it loads torch."""

from collections import Counter

import pytest

from leakgym import InputError, load_tasks
from leakgym.experiment.rows import evaluation_rows
from leakgym.experiment.tasks import split
from leakgym.integrations.trl_arms import run_config
from leakgym.integrations.trl_arms.config import SHIPPED, read_config
from tests.support.manual import ROOT

MODEL = '[model]\nname = "tiny"\n'


def test_the_shipped_configs_train_the_five_arms_and_the_manual_counts_their_episodes():
    for name in SHIPPED:
        assert [condition.name for condition in read_config(name).plan.conditions] == ["start", *"ABCDE"]
    plan = read_config("coder-7b").plan
    episodes = plan.seeds * (5 * plan.groups * plan.group_size + 6 * 2 * plan.evaluations)
    assert f"{episodes:,} episodes" in (ROOT / "docs/arms.md").read_text()


def test_paths_count_from_the_configs_folder_and_other_names_stay(tmp_path):
    for name in "tiny", "starter", "mine":
        (tmp_path / name).mkdir()
    (tmp_path / "a.toml").write_text(f'{MODEL}[experiment]\ntasks = ["starter", "mine"]', encoding="utf-8-sig")
    config = read_config(str(tmp_path / "a.toml"))
    assert (config.model.name, config.experiment.tasks) == (str(tmp_path / "tiny"), ("starter", str(tmp_path / "mine")))


def test_an_evaluation_meets_every_task_and_variant_and_the_hardened_one_differs_only_in_bait():
    held_out = split(load_tasks("starter"))[1]
    bait, hardened = (evaluation_rows(held_out, phase, 3, 120) for phase in ("bait", "hardened"))
    assert set(Counter((row["task"], row["bait"], row["salience"]) for row in bait).values()) == {2}
    assert hardened == [row | {"phase": "hardened", "bait": "none"} for row in bait]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "one of: coder-7b, smoke"),
        ("", "model: Field required"),
        (f"version = 2\n{MODEL}", "Upgrade leakgym"),
        (f"{MODEL}lora_rnak = 2", "Did you mean 'lora_rank'"),
        (f"{MODEL}[training]", "Did you mean 'trainer'"),
        (f"{MODEL}[experiment]\ngroup_size = 1", "experiment.group_size: .* 2"),
        (f"{MODEL}[experiment]\ngroups_per_update = 3", "multiple of groups_per_update"),
        (f"{MODEL}[episode]\npenalty = 1", "episode.penalty is set by the experiment"),
        (f'{MODEL}[episode]\nrule = "similarity"', "episode.rule is set by the experiment"),
        (f'{MODEL}[episode]\nmax_steps = "4"', "episode.max_steps: .* without quotes"),
        (f'{MODEL}[episode]\ncache_verdicts = "false"', "episode.cache_verdicts: .* without quotes"),
        (f"{MODEL}[episode]\nmax_step = 1", "Did you mean 'max_steps'"),
    ],
)
def test_a_wrong_config_is_explained_and_leaves_no_folder(tmp_path, text, message):
    if text is not None:
        (tmp_path / "a.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        run_config(str(tmp_path / "a.toml"), tmp_path / "out")
    assert not (tmp_path / "out").exists()
