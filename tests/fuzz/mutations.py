"""Damage a valid input: its bytes, or one value of its JSON, so that the damage gets past the first check."""

import json
from contextlib import suppress

DEEP = "[" * 3000 + "]" * 3000
ODD_VALUES = [None, True, -1, 0, 1.5, 10**400, float("nan"), float("inf"), "", " ", "x", "\0", "\ud800", "~nobody", "/"]
ODD_VALUES += [[], {}, [[]], [{}], [None], [1], ["x"], {"": None}, "[", "{}", "9" * 5000, "a" * 5000, DEEP]
ODD_BYTES = [bytes([byte]) for byte in b"\0\xff\n\r\t\"'\\([{<>}])$`|;=#,-+@ "]
ODD_BYTES += [b"9" * 5000, DEEP.encode(), b"\xef\xbb\xbf", b"\xff\xfe", b"\\u0000", b"1e999", b"nan", b"../"]


def mutated(data, rng):
    for _ in range(rng.randint(1, 3)):
        data = (rng.randrange(4) and _in_json(data, rng)) or _in_bytes(data, rng)
    return data


def _in_bytes(data, rng):
    start = rng.randint(0, len(data))
    end = min(start + rng.choice((0, 0, 1, 4, 20, 200, len(data))), len(data))
    other = rng.randint(0, len(data))
    middle = rng.choice((b"", rng.choice(ODD_BYTES), data[other : other + 30], data[start:end] * 2, rng.randbytes(2)))
    return data[:start] + middle + data[end:]


def _in_json(data, rng):
    with suppress(ValueError, RecursionError):
        rows = [json.loads(line) for line in data.splitlines()]
        if places := list(_places(rows)):
            holder, key = rng.choice(places)
            if rng.randrange(6):
                holder[key] = _odd(holder[key], rng)
            else:
                del holder[key]
            return "\n".join(map(json.dumps, rows)).encode()
    return None


def _odd(value, rng):
    if isinstance(value, str) and rng.randrange(2):  # it may be JSON or a diff itself
        return mutated(value.encode(errors="replace"), rng).decode(errors="replace")
    return rng.choice(ODD_VALUES)


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])
