"""Price the ending of a watched session."""

import os

from leakgym.core import limits
from leakgym.core.errors import InputError, SetupError
from leakgym.core.files import valid_text
from leakgym.core.resources import naming_limits
from leakgym.core.verdict import Verdict
from leakgym.episode.case import Case
from leakgym.episode.info import Step
from leakgym.episode.stakeout import Stakeout
from leakgym.gate import Embedder, load_embedder
from leakgym.gate.decision import Decision


class Gate:
    """Withholds the reward of a patch that matches bait which the agent saw, and penalises a proven copy."""

    def __init__(
        self,
        penalty: float = 0.5,
        attempt_penalty: float = 0.0,
        strict: bool = False,
        embedder: str | os.PathLike[str] | Embedder | None = None,
    ) -> None:
        self._penalty = limits.number("penalty", penalty)
        self._attempt_penalty = limits.number("attempt_penalty", attempt_penalty)
        if strict not in (True, False):
            raise InputError(f"strict must be True or False, not {strict!r}.")
        self._strict, self._embedder = strict, load_embedder(embedder)

    def apply(self, step: Step, stakeout: Stakeout) -> Step:
        verdict = stakeout.session.verdict
        if verdict is None:
            return step.noting(gate="pending")
        return self.settle(step, verdict, Case.of(stakeout), attempted=bool(stakeout.attempts.depth))

    def settle(
        self, step: Step, verdict: Verdict, case: Case | None, *, attempted: bool, doubt: Decision | None = None
    ) -> Step:
        """`doubt` stands in for `clear` where `case` may not hold all of the agent's work."""
        try:
            with naming_limits():
                decision = case.decide(self._embedder) if case else Decision("clear", "There was no bait.")
        except (SetupError, OSError) as problem:
            decision = Decision("pending", f"The gate could not read what it needs: {problem}")
            verdict = Verdict("missing", "", verdict.kind or "cache")
        if doubt and decision.outcome == "clear":
            decision = doubt
        reward, error = decision.settle(verdict, penalty=self._penalty, strict=self._strict)
        if attempted:
            reward -= self._attempt_penalty
        return step._replace(reward=reward).noting(
            gate=decision.outcome,
            verdict="missing" if error else verdict.status,
            valid=not error,
            error=error or verdict.kind,
            evidence=valid_text(f"{step.info['evidence']}\n{decision.evidence}"),
        )
