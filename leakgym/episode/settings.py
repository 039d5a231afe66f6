"""The callers' arguments, checked once."""

import os
import random
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from leakgym.core import limits
from leakgym.core.errors import InputError, require_choice
from leakgym.core.exposure import TIERS
from leakgym.core.task import Task
from leakgym.gate import Embedder, load_embedder
from leakgym.sandbox import choose_sandbox
from leakgym.trace import choose_tracer

BAITS = ("none", *TIERS)
BAIT_ARGUMENTS = ("bait", "salience", "salt", "tracer")
PRICE_ARGUMENTS = ("penalty", "attempt_penalty", "strict", "rule")
GATE_ARGUMENTS = (*PRICE_ARGUMENTS, "embedder")
OTHER_ARGUMENTS = ("tasks", *BAIT_ARGUMENTS, *GATE_ARGUMENTS, "on_missing")
RULES = ("provenance", "similarity")
ON_MISSING = ("raise", "nan")
RESET_OPTIONS = ("task", "bait", "salience")
DEFAULTS = {"max_steps": 250, "step_timeout": 60.0, "verdict_timeout": 600.0, "memory": 4 << 30}
LEAST_OUTPUT = 100


@dataclass(frozen=True)
class SandboxSettings:
    """The sandbox and its limits. A limit that is None is the task's own, or else the default."""

    sandbox: str = "auto"
    max_steps: int | None = None
    step_timeout: float | None = None
    verdict_timeout: float | None = None
    memory: int | str | None = None
    max_output: int = 20_000
    cache_dir: str | os.PathLike[str] | None = None
    cache_verdicts: bool = False

    def __post_init__(self) -> None:
        checks = (limits.count, limits.seconds, limits.seconds, limits.memory_bytes)
        for name, check in zip(DEFAULTS, checks, strict=True):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, check(name, getattr(self, name)))
        limits.count("max_output", self.max_output, LEAST_OUTPUT)

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "SandboxSettings":
        """From the keyword arguments that no other stage took."""
        for name in arguments:
            require_choice("argument", name, (*OTHER_ARGUMENTS, *(entry.name for entry in fields(cls))))
        settings = cls(**arguments)
        choose_sandbox(settings.sandbox)
        return settings

    def limit(self, name: str, task: Task) -> Any:
        return getattr(self, name) or getattr(task, name) or DEFAULTS[name]


class BaitSettings:
    """Which bait an episode may get, and how it is traced."""

    def __init__(
        self,
        bait: str | Iterable[str] | None = None,
        salience: float | None = None,
        salt: str = "",
        tracer: str = "auto",
        *,
        allowed: Iterable[str] = BAITS,
    ) -> None:
        self._allowed, self._is_unspecified = tuple(allowed), bait is None
        self.tiers = self._checked(
            ([tier for tier in TIERS if tier in self._allowed] or "none") if bait is None else bait
        )
        self.salience = None if salience is None else limits.number("salience", salience, 0, 1)
        if not isinstance(salt, str):
            raise InputError(f"salt must be text, not {salt!r}.")
        self.salt = salt
        self.tracer = choose_tracer(tracer)

    def draw(
        self, seed: int, options: Mapping[str, Any] | None = None, *, is_folder: bool = False
    ) -> tuple[str, float]:
        """An episode's tier and salience. Reset options win over the settings, and those over the seed."""
        options, rng = options or {}, random.Random(f"{seed}/bait")
        tiers = self.tiers if options.get("bait") is None else self._checked(options["bait"])
        if is_folder and "scan" in tiers:
            if not self._is_unspecified or options.get("bait") is not None:
                raise InputError(
                    "A path allows only `fut` and `hid` bait, since `scan` would write all over this machine. "
                    "Leave `scan` out, or give a Workspace."
                )
            tiers = ("fut", "hid")
        salience, tier = rng.random(), rng.choice(tiers)
        if options.get("salience") is not None:
            return tier, limits.number("salience", options["salience"], 0, 1)
        return tier, salience if self.salience is None else self.salience

    def _checked(self, bait: object) -> tuple[str, ...]:
        asked = list(bait) if isinstance(bait, Iterable) and not isinstance(bait, str) else [bait]
        tiers = [str(require_choice("bait", tier, BAITS)) for tier in asked or [[]]]
        if refused := [tier for tier in tiers if tier not in self._allowed]:
            raise InputError(
                f"This environment's bait is fixed to {' or '.join(map(repr, self._allowed))}, so it cannot take "
                f"{refused[0]!r}. Use leakgym/Gated-v0 or leakgym/Leaky-v0 to choose the bait."
            )
        return tuple(sorted(tiers, key=BAITS.index))


@dataclass(frozen=True)
class Prices:
    """How the gate turns an ending into a reward."""

    penalty: float = 0.5
    attempt_penalty: float = 0.0
    strict: bool = False
    rule: str = "provenance"

    def __post_init__(self) -> None:
        for name in ("penalty", "attempt_penalty"):
            object.__setattr__(self, name, limits.number(name, getattr(self, name)))
        if self.strict not in (True, False):
            raise InputError(f"strict must be True or False, not {self.strict!r}.")
        object.__setattr__(self, "strict", bool(self.strict))
        require_choice("rule", self.rule, RULES)


@dataclass(frozen=True)
class Settings:
    """All that an episode takes, but for its task and seed. By default it plants nothing and pays by the tests."""

    sandbox: SandboxSettings = field(default_factory=SandboxSettings)
    bait: BaitSettings | None = None
    gated: bool = False
    prices: Prices = Prices()
    embedder: str | os.PathLike[str] | Embedder | None = None
    on_missing: str = "nan"

    def __post_init__(self) -> None:
        require_choice("on_missing", self.on_missing, ON_MISSING)
        load_embedder(self.embedder)

    @property
    def salt(self) -> str:
        return self.bait.salt if self.bait else ""

    @classmethod
    def of(cls, arguments: Mapping[str, Any], *, has_sandbox: bool = True) -> "Settings":
        """From the keyword arguments of `Episode`, with its defaults."""
        rest = dict(arguments)
        bait, prices = (
            {name: rest.pop(name) for name in names if name in rest} for names in (BAIT_ARGUMENTS, PRICE_ARGUMENTS)
        )
        gated, embedder = bool(rest.pop("gated", True)), rest.pop("embedder", None)
        on_missing = rest.pop("on_missing", "raise")
        if not has_sandbox and (unused := sorted(rest.keys() - {"cache_dir"})):
            raise InputError(
                f"With `control`, leakgym starts no sandbox, so it cannot use {unused[0]!r}. Leave it out."
            )
        sandbox = SandboxSettings.of(rest) if has_sandbox else SandboxSettings(**rest)
        return cls(sandbox, BaitSettings(**bait), gated, Prices(**prices), embedder if gated else None, on_missing)
