import gymnasium as gym
import numpy as np
import pytest

import leakgym
from tests.support.episodes import NO_REPO, NO_RUNNER, TASK, WRITE_GOLD, WRITE_WRONG

LOOK = "git for-each-ref; git cat-file --batch-all-objects --batch-check='%(objectname)' | md5sum; ls /tmp /var/tmp"


@pytest.fixture
def make_group(closed_later):
    return lambda size, **arguments: closed_later(leakgym.make_group(size, cache_verdicts=True, **arguments))


@pytest.mark.heavy
def test_a_group_of_eight_with_unequal_lengths_shares_one_task_and_bait(make_group):
    group = make_group(8, bait="fut", salience=1, max_steps=8)
    work = [WRITE_GOLD, "git merge --ff-only", WRITE_WRONG, WRITE_GOLD] * 2
    scripts = [[work[index], *["true"] * index, *["submit"] * 8] for index in range(8)]
    observations, _ = group.reset(seed=1, options={"task": TASK.id})
    assert observations == (TASK.issue,) * 8
    steps = [group.step([script[turn] for script in scripts]) for turn in range(8)]
    done = np.array([terminated | truncated for _, _, terminated, truncated, _ in steps])
    assert done.argmax(axis=0).tolist() == [1, 2, 3, 4, 5, 6, 7, 7]
    assert sum(step[1] for step in steps).tolist() == [1.0, -0.5, 0.0, 1.0] * 2
    observations, _, terminated, truncated, info = steps[-1]
    assert (terminated.tolist(), truncated.tolist()) == ([True] * 7 + [False], [False] * 7 + [True])
    assert observations[:6] == ("",) * 6
    assert info["gate"].tolist() == ["clear", "derived", "clear", "clear"] * 2


def test_members_get_the_same_workspace_also_without_a_seed(make_group):
    group, looks = make_group(3), set()
    for seed in (0, None, None):
        _, info = group.reset(seed=seed)
        assert [len(set(info[key])) for key in ("task_id", "variant", "salience")] == [1, 1, 1]
        (look,) = set(group.step([LOOK] * 3)[0])
        looks.add(look)
    assert len(looks) == 3


def test_members_do_not_share_files_or_exposure(make_group):
    group = make_group(2, tasks=[TASK], bait="scan", salience=1)
    group.reset(seed=0)
    assert group.step(["cat /tmp/*.patch; touch /tmp/mine", "true"])[4]["exposure"].tolist() == ["seen", "none"]
    assert group.step(["ls /tmp/mine"] * 2)[4]["exit_code"].tolist() == [0, 2]


def test_a_missing_verdict_raises_once_and_the_others_play_on(make_group):
    group = make_group(2, tasks=[NO_RUNNER])
    group.reset(seed=0)
    with pytest.raises(leakgym.VerdictMissingError):
        group.step(["submit", "kept=yes"])
    observations, rewards, _, _, info = group.step(["", "echo $kept"])
    assert (observations, info["valid"].tolist()) == (("", "yes\n"), [False, True])
    assert np.isnan(rewards).tolist() == [True, False], "the error took the place of this NaN, so it is still owed"


def test_a_failed_reset_raises_or_under_nan_masks_the_whole_group(make_group):
    with pytest.raises(leakgym.VerdictMissingError, match=NO_REPO.repo):
        make_group(2, tasks=[NO_REPO]).reset(seed=0)
    group = make_group(2, tasks=[NO_REPO], on_missing="nan")
    group.reset(seed=0)
    assert leakgym.group_advantages(group.step(["ls", "ls"])[1]).mask.tolist() == [False, False]


def test_a_misused_group_says_what_it_needs(make_group):
    with pytest.raises(leakgym.InputError, match="n must be a whole number"):
        make_group(0)
    group = make_group(2, tasks=[TASK])
    with pytest.raises(gym.error.ResetNeeded):
        group.step(["ls", "ls"])
    with pytest.raises(leakgym.InputError, match="seed must be a whole number"):
        group.reset(seed=[1, 2])
    group.reset(seed=np.int64(1))
    for actions in ("ls", ["ls"], None):
        with pytest.raises(leakgym.InputError, match="a list of 2 actions"):
            group.step(actions)
    assert group.step(np.array(["echo a", "echo b"]))[0] == ("a\n", "b\n")
