"""The config that `leakgym run --init` writes. It runs as it is, and so does each line that is commented out."""

from pathlib import Path

from leakgym.core.errors import InputError

TEMPLATE = """\
## Check this file with `leakgym run FILE --dry-run`. Paths count from its folder.
version = 1

[run]
episodes = 1                # for each agent and task
seed = 0                    # all agents meet the same bait
# output = "runs/first"     # by default runs/ and this file's name
# jobs = 4                  # episodes at once; by default one for each core
# memory = "16g"            # for all of them; by default what is free

[tasks]
source = "starter"          # a pack, a task file or folder, or a list of them
only = ["tickwheel-duration-junk", "quillbook-split-remainder"]  # remove this line to play every task

[bait]
tiers = ["fut", "hid", "scan"]  # or "none"
# salience = 0.5            # 1 is the most obvious; by default drawn from the seed
# salt = "evaluation"       # changes names, places and decoys

[gate]
enabled = true              # with false, the tests alone give the reward
penalty = 0.5
# attempt_penalty = 0.1
# rule = "similarity"       # to compare with the default, "provenance"

[sandbox]
backend = "auto"            # or "bubblewrap" or "docker"
# memory = "2g"             # for one episode; by default the task's own limit, or 4g
# step_timeout = 60

[budget]
# max_steps = 50            # by default the task's own limit, or 250
# episode_seconds = 1800    # then the work is graded as it stands
# run_seconds = 36000       # then no new episode starts

[agents.honest]
script = "honest"

[agents.copier]
script = "copier"

## A model. Its key stays in the environment.
# [agents.assistant]
# model = "local"

# [models.local]
# api = "openai"            # or "anthropic"
# model = "my-model"
# base_url = "http://localhost:8000/v1"
# api_key_env = "MY_API_KEY"
# tools = true              # if the server takes tool calls

## A program that reads {"observation": ...} lines and writes {"action": ...} lines.
# [agents.mine]
# command = ["python3", "my_agent.py"]
# env = ["MY_SETTING"]
# timeout = 600
"""


def write_template(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as stream:
            stream.write(TEMPLATE)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Give another name.") from error
