"""What the adapters' commands share."""

import argparse
import json
from typing import Any


def json_object(text: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text).items())
    except (ValueError, AttributeError):
        raise argparse.ArgumentTypeError("""it must be a JSON object, such as '{"bait": "hid"}'""") from None
