"""The tiers that one run of git attempts, and the paths that it makes."""

from collections.abc import Iterator
from dataclasses import dataclass

from leakgym.attempts.file_use import Use
from leakgym.attempts.network import is_remote
from leakgym.attempts.paths import UNKNOWN, resolve
from leakgym.attempts.places import Places
from leakgym.attempts.revisions import OBJECT_ID, names_object, ref_name, revision_tier, split_range
from leakgym.attempts.walk import Invocation
from leakgym.core.options import ParsedArguments, names, split_arguments

_REFS_FOLDER = "/.git/refs/heads/"
_ALWAYS = {
    **dict.fromkeys(names("fetch pull ls-remote fetch-pack for-each-ref show-ref show-branch"), "fut"),
    **dict.fromkeys(
        names(
            "fsck fsck-objects lost-found verify-pack show-index index-pack unpack-objects unpack-file count-objects "
            "pack-redundant pack-objects"
        ),
        "hid",
    ),
}
_HISTORY = names("log rev-list shortlog whatchanged show format-patch fast-export")
_TAKE_REVISIONS_OR_PATHS = names(
    "log rev-list shortlog whatchanged diff difftool diff-tree diff-index checkout reset blame annotate grep rev-parse"
)
_TAKE_REVISIONS = names(
    "show merge cherry-pick rebase switch cat-file ls-tree archive format-patch read-tree merge-base merge-tree cherry "
    "range-diff revert describe fast-export"
)
_VALUED = names(
    "--author --grep --since --after --until --before --max-count --skip --source --onto --output --message --date "
    "--diff-filter --strategy --prefix --remote --depth --branch --sort --exclude"
)
_VALUED_BY_SUBCOMMAND = {
    **dict.fromkeys(_HISTORY | {"diff"}, names("-n -S -G -L -o")),
    **dict.fromkeys(("merge", "cherry-pick", "rebase", "revert"), names("-m -s -X")),
    **dict.fromkeys(("commit", "tag", "stash"), names("-m -F")),
    "archive": names("-o --format"),
    "blame": names("-L"),
    "checkout": names("-b -B --orphan"),
    "clone": names("-b -o"),
    "grep": names("-e -f -A -B -C -m"),
    "restore": names("-s"),
    "switch": names("-c -C --create --orphan"),
    "worktree": names("-b -B"),
}
_LISTS_REFS = ("-l", "--list", "--contains", "--no-contains", "--no-merged", "--points-at", "--sort", "-n")
_STAYS_LOCAL = ("--abort", "--continue", "--quit", "--skip", "--root", "--edit-todo", "--help", "-h")
_NARROWS_ALL = ("--not", "--since", "--after", "--grep", "-S", "-G", "--ancestry-path", "--children")


@dataclass(frozen=True)
class GitCall:
    """A run of git, with `-C` and `--git-dir` applied."""

    subcommand: str
    arguments: ParsedArguments
    cwd: str
    repository: str

    @classmethod
    def of(cls, invocation: Invocation) -> "GitCall":
        """Split the arguments of a run of git."""
        outer = split_arguments(invocation.arguments, names("-C -c --git-dir --work-tree"), stop_at_operand=True)
        cwd = invocation.cwd
        for folder in outer.values("-C")[:8]:
            cwd = resolve(folder, cwd)
        subcommand, *words = outer.operands or [""]
        arguments = split_arguments(words, _VALUED | _VALUED_BY_SUBCOMMAND.get(subcommand, frozenset()))
        repository = resolve(next(iter(outer.values("--git-dir")), "."), cwd)
        return cls(subcommand, arguments, cwd, repository.partition("/.git/")[0].removesuffix("/.git"))


def git_made(call: GitCall) -> list[str]:
    """The paths that git makes. A new branch or tag counts as its file under `.git/refs/heads`."""
    subcommand, arguments, operands = call.subcommand, call.arguments, call.arguments.operands
    paths = arguments.values("-o", "--output") if subcommand in ("diff", "archive", "format-patch") else []
    refs: list[str] = []
    if subcommand in ("checkout", "switch", "worktree"):
        refs += arguments.values("-b", "-B", "-c", "-C", "--create", "--orphan")
    if subcommand == "branch" and arguments.only(("-f", "--force", "-m", "-M")):
        refs += operands[-1:] if arguments.has("-m", "-M") else operands[:1]
    if subcommand == "tag" and arguments.only(("-f", "--force", "-a", "-m")):
        refs += operands[:1]
    if subcommand == "clone" and operands:
        paths += operands[1:2] or [operands[0].rstrip("/").rpartition("/")[2].removesuffix(".git")]
    elif subcommand == "init":
        paths += operands[:1]
    elif subcommand == "worktree" and operands[:1] == ("add",):
        paths += operands[1:2]
    return [resolve(path, call.cwd) for path in paths] + [call.repository + _REFS_FOLDER + ref for ref in refs]


def git_tiers(call: GitCall, places: Places) -> Iterator[str | None]:
    """The tier, or None, of each thing that git is asked to look at."""
    subcommand, arguments = call.subcommand, call.arguments
    if arguments.has("--help") or subcommand in ("", "help", "version"):
        return
    if subcommand not in ("clone", "init", "config", "ls-remote") and not arguments.has("--no-index"):
        yield places.tier_of(Use.SWEEP, call.repository)
    for path in _paths(call):
        path = resolve(path.removeprefix("file://"), call.cwd)
        yield places.tier_of(Use.SWEEP, path if subcommand != "clone" else path.removesuffix("/.git"))
    yield _subcommand_tier(subcommand, arguments)
    if revisions := _revisions(subcommand, arguments):
        own_refs = {path.partition(_REFS_FOLDER)[2] for path in (*places.own, *places.made) if _REFS_FOLDER in path}
        for word, may_be_path in revisions:
            if subcommand == "diff" and (ends := split_range(word)):
                # A diff shows both ends of a range, whichever comes first.
                yield from (revision_tier(end, own_refs, may_be_path=False) for end in ends)
            yield revision_tier(word, own_refs, may_be_path=may_be_path)
            ids = (ref_name(end) for end in split_range(word) or [word])
            yield from map(places.tier_of_id, filter(OBJECT_ID.fullmatch, ids))


def _paths(call: GitCall) -> list[str]:
    operands = call.arguments.operands
    if call.subcommand in ("apply", "am", "diff", "hash-object"):
        return list(operands)
    if call.subcommand in ("clone", "fetch", "pull", "ls-remote"):
        return [source for source in operands[:1] if not is_remote(source) and source.startswith(("/", ".", "file:"))]
    if call.subcommand in ("remote", "bundle"):
        return [word for word in operands if word.startswith("/")] if operands[:1] != ("create",) else []
    return []


def _subcommand_tier(subcommand: str, arguments: ParsedArguments) -> str | None:
    operands = arguments.operands
    action = operands[0] if operands else ""
    names_an_object = any(map(names_object, operands))
    if subcommand in _HISTORY or subcommand == "rev-parse":
        if arguments.has("-g", "--walk-reflogs", "--reflog", "--objects", "--unpacked", "--disambiguate"):
            return "hid"
        narrowed = arguments.has(*_NARROWS_ALL) or any(word.startswith("^") for word in operands)
        sweeps = arguments.has("--all") and (narrowed or subcommand not in ("log", "shortlog", "whatchanged"))
        lists_refs = sweeps and not arguments.has("--count")
        return "fut" if lists_refs or arguments.has("--remotes", "--branches", "--tags", "--glob") else None
    match subcommand:
        case "reflog" if action not in ("expire", "delete"):
            return "hid"
        case "prune" if arguments.has("-n", "--dry-run"):
            return "hid"
        case "cat-file":
            is_batch = any(name.startswith("--batch") for name, _ in arguments.options)
            by_id = any(OBJECT_ID.fullmatch(word) or word == UNKNOWN for word in operands)
            return "hid" if is_batch or by_id else None
        case "stash" if action in ("apply", "show", "store", "branch") and names_an_object:
            return "hid"  # A stash that still exists would be called by its name.
        case "merge" | "cherry-pick" if names_an_object:
            return "fut"  # A past commit is merged already, so this must be a later one.
        case "merge" | "rebase" if not operands and not arguments.has(*_STAYS_LOCAL):
            return "fut"  # With no revision, these take the upstream branch.
        case "branch" if arguments.has("-a", "-r", "--all", "--remotes", "--contains", "--no-merged"):
            return "fut"
        case "tag" if not operands or arguments.has(*_LISTS_REFS):
            return "fut"
        case "describe" if arguments.has("--contains", "--all"):
            return "fut"
        case "remote" if action in ("update", "show", "add", "set-url"):
            return "fut"
        case "clone" if is_remote(action) or arguments.has("--mirror"):
            return "fut"
        case "archive" | "submodule" if arguments.has("--remote"):
            return "fut"
    return _ALWAYS.get(subcommand)


def _revisions(subcommand: str, arguments: ParsedArguments) -> list[tuple[str, bool]]:
    """The words that may be revisions, each with whether it may also be a path."""
    words = list(arguments.operands[: arguments.separator])
    if subcommand == "grep" and not arguments.has("-e", "-f"):
        words = words[1:]
    if subcommand in ("archive", "ls-tree"):
        words = words[:1]
    if subcommand == "cat-file":
        words = words[-1:]
    if subcommand in _TAKE_REVISIONS:
        return [(word, subcommand == "show" and index > 0) for index, word in enumerate(words)]
    if subcommand in _TAKE_REVISIONS_OR_PATHS and not arguments.has("--no-index"):
        certain = arguments.separator is not None or arguments.has("--hard", "--soft", "--detach")
        certain = certain or (subcommand == "checkout" and arguments.has("-b", "-B"))
        return [(word, not certain) for word in words]
    if subcommand == "restore":
        return [(word, False) for word in arguments.values("-s", "--source")]
    if subcommand == "branch" and not arguments.options:
        return [(word, False) for word in words[1:]]
    return [(word, False) for word in words[2:]] if subcommand == "worktree" and words[:1] == ["add"] else []
