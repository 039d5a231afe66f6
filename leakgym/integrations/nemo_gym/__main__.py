"""python -m leakgym.integrations.nemo_gym"""

import argparse

from leakgym.core.errors import LeakgymError
from leakgym.integrations.nemo_gym.dataset import AGENT, export_dataset


def main() -> None:
    parser = argparse.ArgumentParser("python -m leakgym.integrations.nemo_gym", description="Write a data set.")
    parser.add_argument("path", help="a new JSONL file")
    parser.add_argument("--tasks", default="starter", help="a pack's name or a task file (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=1, help="rows for each task, with other bait (default: 1)")
    parser.add_argument("--seed", type=int, default=0, help="decides the bait (default: 0)")
    parser.add_argument("--agent", default=AGENT, help="the server's name in the config (default: %(default)s)")
    parser.add_argument("--evaluation", action="store_true", help="tag the records, and leave the curriculum alone")
    options = parser.parse_args()
    try:
        print(f"Wrote {export_dataset(**vars(options))} rows to {options.path}.")
    except LeakgymError as error:
        parser.error(str(error))
    except OSError as error:
        parser.error(f"Cannot write {options.path}: {error.strerror}. Name a new file, in a folder that exists.")


if __name__ == "__main__":
    main()
