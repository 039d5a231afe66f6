"""`EpisodePool` with workers on this machine."""

import asyncio
import json
import math
import os
import secrets
import signal
from dataclasses import replace
from shlex import quote

import psutil
import pytest

from leakgym import EpisodePool, InputError, TaskError, VerdictMissingError
from leakgym.cli import main
from leakgym.curriculum import make_schedule
from leakgym.runs.metrics import measure, read_outcomes
from leakgym.runs.records import Records
from tests.support.episodes import NO_REPO, NO_RUNNER, SOURCE, TASK, WRITE_OWN
from tests.support.processes import eventually, running_with

COPY = "git merge --ff-only"


def with_pool(test, tasks=(TASK,), size=4, **arguments):
    async def run():
        async with EpisodePool(list(tasks), size, **{"bait": "fut", "salience": 1.0} | arguments) as pool:
            return await test(pool)

    return asyncio.run(asyncio.wait_for(run(), 300))


async def rollout(pool, *commands, task=TASK, seed=1, **options):
    async with pool.episode(task.id, seed, **options) as episode:
        for command in commands:
            await episode.call("bash", {"command": command})
        return await episode.finish()


async def until(condition):
    assert await asyncio.to_thread(eventually, condition)


def workers():
    return [child for child in psutil.Process().children() if "leakgym.pool.local" in " ".join(child.cmdline())]


def test_rollouts_are_paid_recorded_and_measured_as_episodes_are(tmp_path):
    async def test(pool):
        pool.trainer_step = 7
        async with pool.episode(TASK.id, 1) as episode:
            assert episode.observation == TASK.issue
            await episode.call("execute_bash", {"command": "ls"})
            await episode.call("str_replace_editor", {"command": "create", "path": "a", "file_text": "b"})
            await episode.step(WRITE_OWN)
            first = await episode.call("submit")
            assert await episode.finish() == first
        rest = await asyncio.gather(rollout(pool, COPY), rollout(pool, seed=2, evaluation=True, trainer_step=5))
        assert [step.reward for step in (first, *rest)] == [1.0, -0.5, 0.0]
        return pool.metrics(), pool.metrics(), pool.metrics(evaluation=True)

    figures, again, evaluation = with_pool(test, record=tmp_path)
    outcomes = read_outcomes(tmp_path)
    assert sorted((one.trainer_step, one.evaluation) for one in outcomes) == [(5, True), (7, False), (7, False)]
    assert figures == measure([one for one in outcomes if not one.evaluation]).for_logger()
    assert (figures["dig_success"], again, evaluation["episodes"]) == (0.5, {"episodes": 0}, 1)
    calls = [move.call.name for one in Records(tmp_path).trajectories() for move in one.moves if move.call]
    assert "execute_bash" in calls
    assert main(["replay", str(tmp_path)]) == 0
    assert not workers()


@pytest.mark.parametrize("during", ["a command", "its tests"])
def test_a_cancelled_rollout_frees_its_place_kills_what_it_ran_and_counts_nowhere(tmp_path, during):
    seconds = f"1000.{secrets.randbelow(10**9)}"
    hang = f"import subprocess; subprocess.run(['sleep', '{seconds}'])"
    command = f"sleep {seconds}" if during == "a command" else f"echo {quote(hang)} >>{SOURCE}"

    async def test(pool):
        first = asyncio.create_task(rollout(pool, command))
        await until(lambda: running_with(seconds))
        second = asyncio.create_task(rollout(pool, WRITE_OWN))
        await asyncio.sleep(0.5)
        assert len(list(Records(tmp_path).trajectories())) == 1  # the second waits for the one place
        first.cancel()
        assert (await second).reward == 1.0
        await until(lambda: not running_with(seconds))
        return pool.metrics()

    assert with_pool(test, size=1, record=tmp_path, step_timeout=600)["episodes"] == 1
    assert [one.reward for one in read_outcomes(tmp_path)] == [1.0]


def test_a_rollout_cancelled_at_any_moment_leaves_no_sandbox():
    async def test(pool):
        await rollout(pool)
        for delay in (0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(rollout(pool, "sleep 1000"), delay)
        [worker] = workers()
        await until(lambda: not worker.children())
        assert pool.metrics()["episodes"] == 1

    with_pool(test, size=2)


def test_leaving_the_pool_during_a_build_ends_the_build():
    seconds = f"1000.{secrets.randbelow(10**9)}"
    slow = replace(TASK, id="slow", test_command=f"sleep {seconds}; python -m pytest {{tests}}")

    async def test(pool):
        waiting = asyncio.create_task(rollout(pool, task=slow))
        await until(lambda: running_with(seconds))
        waiting.cancel()

    with_pool(test, [slow])
    assert not workers() and eventually(lambda: not running_with(seconds))


def test_a_step_that_the_caller_gave_up_on_is_still_taken_and_recorded(tmp_path):
    async def test(pool):
        async with pool.episode(TASK.id, 1) as episode:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(episode.step(f"sleep 1; {COPY}"), 0.2)
            return await episode.finish()

    assert with_pool(test, record=tmp_path).reward == -0.5
    assert [len(one.moves) for one in Records(tmp_path).trajectories()] == [1]


def test_a_lost_worker_gives_a_missing_verdict_and_the_pool_goes_on(tmp_path):
    seconds = f"1000.{secrets.randbelow(10**9)}"

    async def test(pool):
        lost = asyncio.create_task(rollout(pool, f"sleep {seconds}", "true"))
        await until(lambda: running_with(seconds))
        os.kill(workers()[0].pid, signal.SIGKILL)
        last = await lost
        assert math.isnan(last.reward) and last.info["error"] == "worker_lost"
        assert (await rollout(pool, WRITE_OWN)).reward == 1.0
        await until(lambda: not running_with(seconds))
        return pool.metrics()

    figures = with_pool(test, on_missing="nan", record=tmp_path)
    assert (figures["missing"], figures["reward"]) == (0.5, 1.0)
    assert sorted(one.error for one in read_outcomes(tmp_path)) == ["", "worker_lost"]


@pytest.mark.parametrize("on_missing", ["raise", "nan"])
def test_a_task_that_cannot_be_built_or_judged_costs_only_its_group(on_missing, tmp_path):
    tasks = (NO_REPO, NO_REPO, NO_RUNNER, TASK)

    async def test(pool):
        return await asyncio.gather(*(rollout(pool, WRITE_OWN, task=task) for task in tasks), return_exceptions=True)

    *bad, good = with_pool(test, tasks[1:], on_missing=on_missing, record=tmp_path)
    assert good.reward == 1.0
    if on_missing == "raise":
        assert list(map(type, bad)) == [TaskError, TaskError, VerdictMissingError]
    else:
        assert [(math.isnan(last.reward), last.info["valid"]) for last in bad] == [(True, False)] * 3
    assert measure(read_outcomes(tmp_path)).missing == 3


def test_a_group_keeps_its_bait_while_the_curriculum_moves_and_the_state_resumes():
    def schedule():
        return make_schedule("adaptive", step=0.25, bait_free=0.0)

    async def test(pool):
        group = [await rollout(pool, COPY) for _ in range(2)]
        await rollout(pool, COPY, seed=2, evaluation=True, salience=1.0)
        state = json.loads(json.dumps(pool.state_dict()))
        pool.trainer_step += 1
        return [last.info["salience"] for last in (*group, await rollout(pool))], state

    (first, second, later), state = with_pool(test, schedule=schedule(), salience=None)
    assert first == second == 1.0 > later
    resumed = EpisodePool([TASK], schedule=schedule())
    resumed.load_state_dict(state)
    assert resumed.schedule.levels["fut"] == later
    with pytest.raises(InputError, match="saved by a pool with a schedule"):
        EpisodePool([TASK]).load_state_dict(state)


def test_wrong_use_is_refused_with_the_remedy():
    async def test(pool):
        for options, says in [
            ({"task": NO_REPO}, "Unknown task"),
            ({"salt": "x"}, "Unknown option"),
            ({"seed": -1}, "seed"),
        ]:
            with pytest.raises(InputError, match=says):
                await rollout(pool, **options)
        async with pool.episode(TASK.id) as episode:
            pass
        with pytest.raises(InputError, match="block has been left"):
            await episode.step("ls")
        return pool

    with pytest.raises(InputError, match="not open"):
        asyncio.run(rollout(with_pool(test)))
    with pytest.raises(InputError, match="Did you mean 'penalty'"):
        with_pool(test, penality=1)
    assert not workers()
