import gc
import os

import pytest

import leakgym
from tests.support.episodes import NO_REPO, NO_RUNNER, SOURCE, TASK, WRITE_GOLD, play, start


def test_a_task_can_be_named_by_its_id_and_a_misspelt_one_lists_the_others():
    with leakgym.Episode(TASK.id) as episode:
        assert (episode.task, episode.observation) == (TASK, TASK.issue)
    with pytest.raises(leakgym.InputError, match=f"Did you mean '{TASK.id}'"):
        leakgym.Episode(TASK.id[:-1])


def test_an_unseeded_episode_tells_the_seed_that_repeats_it():
    with leakgym.Episode(TASK) as first, leakgym.Episode(TASK, first.seed) as again, leakgym.Episode(TASK) as other:
        assert first.info == again.info != other.info


@pytest.mark.parametrize("arguments", [{"seed": -1}, {"seed": "7"}, {"penalti": 1}, {"gated": False, "penalty": -1}])
def test_a_bad_argument_is_refused(arguments):
    with pytest.raises(leakgym.InputError, match=list(arguments)[-1]):
        leakgym.Episode(TASK, **arguments)


def test_finishing_again_repeats_the_last_step_and_stepping_is_refused():
    with start() as episode:
        episode.step(WRITE_GOLD)
        with pytest.raises(leakgym.InputError, match=r"finish\(\)"):
            _ = episode.patch
        assert episode.step("submit") == episode.finish()
        assert episode.patch.startswith(f"diff --git a/{SOURCE} ")
        with pytest.raises(leakgym.InputError, match="has ended"):
            episode.step("ls")


def test_a_missing_verdict_raises_every_time_and_leaves_its_info():
    with start(NO_RUNNER) as episode:
        for _ in range(2):
            with pytest.raises(leakgym.VerdictMissingError, match="on_missing='nan'"):
                episode.finish()
        assert episode.info["error"] == "cannot_start"


def test_a_task_that_cannot_be_built_raises_its_own_error():
    with pytest.raises(leakgym.TaskError, match=NO_REPO.repo):
        start(NO_REPO, on_missing="nan")


def test_a_sandbox_that_is_lost_in_mid_episode_is_missing_and_not_zero():
    with start() as episode:
        episode.step(WRITE_GOLD)
        episode.workspace.close()
        with pytest.raises(leakgym.VerdictMissingError) as raised:
            episode.step("grep -r parse .")
    assert raised.value.kind == "sandbox"


@pytest.mark.parametrize("wreck", ["rm -rf /workspace /tmp ~", "chmod -R 000 /workspace /tmp", "kill -STOP $$"])
def test_wrecking_the_workspace_is_no_escape_from_a_zero(wreck):
    last = play(wreck, step_timeout=1)
    assert (last.reward, last.info["verdict"]) == (0.0, "failed")


def test_finished_closed_and_dropped_episodes_leave_no_descriptor_open():
    def descriptors():
        gc.collect()
        return len(os.listdir("/proc/self/fd"))

    play()
    before = descriptors()
    play("sleep 100 &")
    start().close()
    start().step("sleep 100 &")
    assert descriptors() <= before
