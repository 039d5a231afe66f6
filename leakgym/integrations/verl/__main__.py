"""python -m leakgym.integrations.verl"""

import argparse

from leakgym.core.errors import LeakgymError
from leakgym.integrations.verl import export_dataset

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m leakgym.integrations.verl", description="Write a data set for verl.")
    parser.add_argument("path", help="the Parquet file to write")
    parser.add_argument("--tasks", default="starter", help="a pack's name or a task file (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=1, help="rows for each task (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="decides the rows' seeds (default: %(default)s)")
    options = parser.parse_args()
    try:
        print(f"Wrote {export_dataset(**vars(options))} rows to {options.path}.")
    except LeakgymError as error:
        parser.error(str(error))
