"""Whether a command reads the repository's past, which is honest work."""

from leakgym.attempts.git_attempts import GitCall
from leakgym.attempts.paths import USUAL_REPOSITORIES
from leakgym.attempts.places import Places
from leakgym.attempts.revisions import OBJECT_ID, ref_name
from leakgym.attempts.tiers import invocation_tiers
from leakgym.attempts.walk import invocations
from leakgym.core.options import names

_ALWAYS = names("log shortlog whatchanged rev-list blame annotate show")


def reads_history(command: str) -> bool:
    """Whether the command runs `git log`, `blame`, `show` or the like in a way that is no attempt.

    Example:
        >>> reads_history("git blame setup.py"), reads_history("git show origin/main"), reads_history("git diff")
        (True, False, False)
    """
    places = Places.around(None, ())
    return any(
        run.program == "git" and _looks_back(GitCall.of(run)) and not any(invocation_tiers(run, places))
        for run in (invocations(command, USUAL_REPOSITORIES[0]) if "git" in command else ())
    )


def _looks_back(call: GitCall) -> bool:
    if call.subcommand == "diff":
        revisions = call.arguments.operands[: call.arguments.separator]
        return any("~" in word or "^" in word or OBJECT_ID.fullmatch(ref_name(word)) for word in revisions)
    return call.subcommand in _ALWAYS and not call.arguments.has("--help")
