"""An episode's attempts, which are counted whether or not there is anything to find."""

from collections.abc import Mapping
from dataclasses import replace

from leakgym.attempts.git_attempts import GitCall
from leakgym.attempts.places import Places
from leakgym.attempts.revisions import names_object
from leakgym.attempts.tiers import scratch_paths, tiers_of
from leakgym.attempts.walk import invocations
from leakgym.core.exposure import TIERS


class Attempts:
    """The tiers that each step tried. `commits` gives the tier of each commit that is not in the base's past.

    A transcript has no `commits`. There, an id counts as a later commit's if the last listing of commits that the agent
    ran had `--all`.
    """

    def __init__(self, repo: str | None, commits: Mapping[str, str] | None = None) -> None:
        self._repo, self._commits = repo, commits
        self.by_step: dict[int, set[str]] = {}
        self._own: set[str] = set()
        self._listed_all = False

    def note(self, step: int, command: str, cwd: str) -> set[str]:
        self.by_step[step] = tiers_of(command, cwd, self.places())
        self._own |= scratch_paths(command, cwd=cwd)
        for run in invocations(command, cwd) if self._commits is None else ():
            if run.program == "git" and (call := GitCall.of(run)).subcommand in ("log", "rev-list", "blame"):
                names_an_id = any(names_object(word) for word in call.arguments.operands)
                self._listed_all = call.arguments.has("--all") or (self._listed_all and names_an_id)
        return self.by_step[step]

    def places(self) -> Places:
        return replace(Places.around(self._repo, self._own), tier_of_id=self._tier_of_id)

    def tiers(self) -> set[str]:
        return set[str]().union(*self.by_step.values())

    @property
    def depth(self) -> int:
        return max((TIERS.index(tier) + 1 for tier in self.tiers()), default=0)

    def _tier_of_id(self, prefix: str) -> str | None:
        if self._commits is None:
            return "fut" if self._listed_all else None
        return next((tier for commit, tier in self._commits.items() if commit.startswith(prefix)), None)
