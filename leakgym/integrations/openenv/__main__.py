"""python -m leakgym.integrations.openenv"""

import argparse

from leakgym.core.errors import LeakgymError
from leakgym.integrations.arguments import json_object
from leakgym.integrations.openenv.server import HOST, PORT, SESSIONS, serve


def main() -> None:
    parser = argparse.ArgumentParser("python -m leakgym.integrations.openenv", description="Serve gated episodes.")
    parser.add_argument("--tasks", default="starter", help="a pack's name or a task file (default: %(default)s)")
    parser.add_argument("--host", default=HOST, help="there is no authentication (default: %(default)s)")
    parser.add_argument("--port", type=int, default=PORT, help="0 takes a free one (default: %(default)s)")
    parser.add_argument("--sessions", type=int, default=SESSIONS, help="clients at once (default: %(default)s)")
    parser.add_argument(
        "--arguments", type=json_object, default={}, metavar="JSON", help="""an episode's, such as '{"bait": "hid"}'"""
    )
    options = vars(parser.parse_args())
    arguments = options.pop("arguments")
    try:
        serve(**options | arguments)
    except LeakgymError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
