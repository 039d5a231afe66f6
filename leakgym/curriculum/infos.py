"""What a schedule takes from the infos of a group, in whichever shape an env gave them."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from leakgym.core import limits
from leakgym.core.errors import InputError, require_choice
from leakgym.core.exposure import TIERS

BAITS = ("none", *TIERS)
Info = Mapping[str, Any]
Infos = Info | Iterable[Info]


class BaitOutcome(NamedTuple):
    """One training episode that ended with a reward."""

    bait: str
    salience: float
    bit: bool


def outcomes(infos: Infos) -> list[BaitOutcome]:
    """Leaves out episodes that are for evaluation, missing or still running."""
    if isinstance(infos, Mapping):
        infos = unbatched(infos.get("final_info", infos))
    if isinstance(infos, str) or not isinstance(infos, Iterable):
        raise InputError(f"Give the last info of each episode in a group, not {infos!r:.80}.")
    return [_outcome(info) for info in map(_ours, infos) if _counts(info)]


def unbatched(infos: Info) -> list[Info]:
    """A vector env's info as one for each member that reported. A single env's stays as it is."""
    batch = _ours(infos)
    if isinstance(batch["bait"], str):
        return [batch]
    return list(filter(None, (member(batch, index) for index in range(len(batch["bait"])))))


def member(infos: Info, index: int) -> Info:
    """leakgym's keys for one member of a vector env, or none if it did not report."""
    batch = _ours(infos)
    if "_bait" in batch and not batch["_bait"][index]:
        return {}
    keys = ("bait", "salience", "exposure", "verdict", "gate", "valid", "evaluation")
    return {key: batch[key] if isinstance(batch[key], bool) else batch[key][index] for key in keys if key in batch}


def _ours(info: object) -> Info:
    """`leakgym.wrap` keeps its keys apart from the env's own."""
    if isinstance(info, Mapping) and isinstance(info.get("leakgym"), Mapping):
        info = {"evaluation": info.get("evaluation", False), **info["leakgym"]}
    if not isinstance(info, Mapping) or "bait" not in info:
        raise InputError(f"{info!r:.80} is not the info of a leakgym episode. Give each episode's last info, whole.")
    return info


def _counts(info: Info) -> bool:
    # A derived patch keeps its penalty even where the tests gave no result.
    rewarded = info.get("verdict") not in ("pending", "missing") or info.get("gate") == "derived"
    return bool(rewarded and info.get("valid", True) and not info.get("evaluation"))


def _outcome(info: Info) -> BaitOutcome:
    return BaitOutcome(
        str(require_choice("bait", info["bait"], BAITS)),
        limits.number("An info's salience", info.get("salience"), 0, 1),
        bool(info.get("exposure") == "seen" or info.get("gate") == "derived"),
    )
