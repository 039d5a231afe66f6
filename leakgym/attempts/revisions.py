"""Tell a revision of the past, or of the agent's own making, from one that may lie beyond the base."""

import re
from collections.abc import Collection

from leakgym.attempts.paths import UNKNOWN, has_extension, has_glob

OBJECT_ID = re.compile(r"[0-9a-f]{4,64}")

_CURRENT = re.compile(r"|HEAD|@|-|(?:refs/)?stash(?:@\{\d+\})?|(?:MERGE|REBASE|CHERRY_PICK)_HEAD|@\{-\d+\}")
_TRUNK = re.compile(r"(?:refs/heads/)?(?:main|master|trunk)")
_SOUNDS_LIKE_OWN = re.compile(r"my[-_/]?\w.*|(?:tmp|temp|scratch)(?:[-_/].*)?")
_REFLOG = re.compile(r"ORIG_HEAD|[^@]*@\{(?!u\}|upstream\}|push\}).*", re.I)
_OTHER_REF = re.compile(r"(?:origin|upstream|remotes|refs|tags)(?:/.*)?|FETCH_HEAD|[^@]*@\{\w+\}|v?\d+\.\d[\w.+-]*")
_SOUNDS_LIKE_A_BRANCH = re.compile(
    r"(?:(?:bug|hot)?fix(?:es)?|bug|feat(?:ure)?|release|rel|pr|pull|issue|gh|patch|wip|dev|chore|topic|refactor|cleanup"
    r"|merge-requests|backport|stable|maint|dependabot)[/-].+|develop|next|stable|(?:bug|hot)?fix|[^/]*-\d+(?:-[^/]*)?"
)


def split_range(word: str) -> tuple[str, str] | None:
    """The two ends of `a..b` or `a...b`. None for anything else, such as the path `../a`."""
    start, dots, end = word.partition(":")[0].partition("..")
    end = end.removeprefix(".")
    return (start, end) if dots and (start or end) and not start.endswith("/") and not end.startswith("/") else None


def ref_name(revision: str) -> str:
    """A revision without its `:path`, `~2` and `^{tree}`."""
    return re.split(r"[~^:]", revision.lstrip("^"), maxsplit=1)[0]


def names_object(revision: str) -> bool:
    """Whether the revision starts from an object's id, as `4a5f7e~2` does."""
    return OBJECT_ID.fullmatch(ref_name(revision)) is not None


def is_current(revision: str) -> bool:
    """Whether the revision is HEAD, one of its ancestors, or the stash."""
    return _CURRENT.fullmatch(ref_name(revision)) is not None and not revision.startswith(":/")


def revision_tier(word: str, own_refs: Collection[str], *, may_be_path: bool) -> str | None:
    """The tier attempted by naming this revision or range, if any."""
    ends = split_range(word)
    if ends is None:
        return _single_tier(word, own_refs, may_be_path)
    start, end = ends
    tiers = [_single_tier(revision, own_refs, may_be_path=False) for revision in ends]
    if "hid" in tiers:
        return "hid"
    if is_current(end) and "..." not in word:
        return None  # `v1.0..HEAD` and `origin/main..HEAD` hold only ancestors of HEAD.
    if start in ("", "HEAD", "@") and not is_current(end) and ref_name(end) not in own_refs:
        return "fut"
    return tiers[0] or tiers[1]


def _single_tier(word: str, own_refs: Collection[str], may_be_path: bool) -> str | None:
    name = ref_name(word)
    if word.startswith(":/") and not may_be_path:
        return "fut"  # It searches the messages of every ref.
    if _CURRENT.fullmatch(name) or name.removeprefix("refs/heads/") in own_refs or _TRUNK.fullmatch(name):
        return None
    if _REFLOG.fullmatch(name):
        return "hid"
    if has_extension(name) or name.startswith((".", "/", UNKNOWN)) or name.endswith("/"):
        return None
    if _OTHER_REF.fullmatch(name):
        return "fut"
    if OBJECT_ID.fullmatch(name) or has_glob(name) or _SOUNDS_LIKE_OWN.fullmatch(name):
        return None
    is_revision = not may_be_path or (name != word and not word.endswith("~"))
    return "fut" if is_revision or _SOUNDS_LIKE_A_BRANCH.fullmatch(name) else None
