"""python -m leakgym.integrations.harbor"""

import argparse

from leakgym.core.errors import LeakgymError
from leakgym.integrations.arguments import json_object
from leakgym.integrations.harbor import export_results, export_tasks


def main() -> None:
    parser = argparse.ArgumentParser("python -m leakgym.integrations.harbor", description="Write Harbor's formats.")
    actions = parser.add_subparsers(dest="action", required=True)
    tasks = actions.add_parser("tasks", help="write baited tasks, and a job file for `harbor run -c`")
    tasks.add_argument("folder", help="a new folder")
    tasks.add_argument("--tasks", default="starter", help="a pack's name or a task file (default: %(default)s)")
    tasks.add_argument("--rounds", type=int, default=1, help="copies of each task, with other bait (default: 1)")
    tasks.add_argument("--seed", type=int, default=0, help="decides the bait (default: 0)")
    tasks.add_argument("--network", action="store_true", help="for agents that call their model from the container")
    tasks.add_argument("--arguments", type=json_object, default={}, metavar="JSON", help="for bait, gate and verifier")
    results = actions.add_parser("results", help="write a run's records as a Harbor job")
    results.add_argument("records", help="the folder that `leakgym run` or RecordTrajectory wrote")
    results.add_argument("folder", help="a new folder, such as jobs/first")
    options = vars(parser.parse_args())
    export = export_tasks if options.pop("action") == "tasks" else export_results
    try:
        print(export(**options.pop("arguments", {}) | options))
    except LeakgymError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
