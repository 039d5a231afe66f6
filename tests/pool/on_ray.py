"""Run by test_cluster.py, in a network namespace of its own. It prints what happened, as JSON."""

import asyncio
import json
import tempfile
from dataclasses import replace

import ray

from benchmarks.pool import two_nodes
from leakgym import EpisodePool
from leakgym.runs.metrics import read_outcomes
from tests.support.episodes import TASK, WRITE_OWN

TASKS = [replace(TASK, id=f"copy-{number}") for number in range(8)]


async def play(cluster, folder):
    async def node_of(task):
        async with pool.episode(task.id, 0) as episode:
            return episode._worker.node

    async with EpisodePool(TASKS, 16, cluster.address, folder, on_missing="nan") as pool:
        homes = [[await node_of(task) for task in TASKS] for _ in range(2)]
        [doomed] = cluster.worker_nodes
        name = next(name for name, node in pool._workers._cluster._ids.items() if node == doomed.node_id)
        task = TASKS[homes[0].index(name)]
        async with pool.episode(task.id, 0) as episode:
            await episode.step(WRITE_OWN)
            await asyncio.to_thread(cluster.remove_node, doomed, allow_graceful=False)
            lost = await episode.finish()
        async with pool.episode(task.id, 0) as episode:
            await episode.call("bash", {"command": WRITE_OWN})
            later = await episode.finish()
    recorded = sorted(one.error for one in read_outcomes(folder))
    return {"homes": homes, "lost": lost.info["error"], "later": later.reward, "recorded": recorded}


with two_nodes() as nodes, tempfile.TemporaryDirectory() as records:
    print(json.dumps(asyncio.run(play(nodes, records)) | {"joined": ray.is_initialized()}))
