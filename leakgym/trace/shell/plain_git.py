"""The uses of git that show no content beyond the agent's own work and the past, and apply none."""

import re
from collections.abc import Collection, Sequence

from leakgym.trace.shell.network import is_remote
from leakgym.trace.shell.options import Arguments, names, split_arguments
from leakgym.trace.shell.plain_records import Dialect, PlainWork, Search
from leakgym.trace.shell.plain_search import plain_git_grep, shows_no_colour
from leakgym.trace.shell.revisions import OBJECT_ID, is_current, ref_name, revision_tier, split_range

_LISTS = PlainWork()
_SWEEPS = PlainWork(bulk=True)
_STORES = PlainWork(bulk=True, copies=True)

_REF_FILTERS = "-l --list --contains --no-contains --merged --no-merged --points-at --sort --no-color"
# Each subcommand's work, its options without a separate value, and those with one.
_SIMPLE = {
    subcommand: (work, names(f"{flags} {valued}"), names(valued))
    for subcommand, work, flags, valued in (
        ("gc", _STORES, "-q --quiet --aggressive --auto --force --prune --no-prune --cruft", ""),
        ("repack", _STORES, "-a -A -d -f -F -l -q -k --quiet --depth --window --cruft", ""),
        ("prune", _SWEEPS, "-n -v --dry-run --verbose", "--expire"),
        ("count-objects", _LISTS, "-v -H --verbose --human-readable", ""),
        (
            "fsck",
            _SWEEPS,
            "--full --strict --unreachable --dangling --no-dangling --no-reflogs --no-reflog --lost-found --root "
            "--tags --cache --connectivity-only --name-objects --no-progress --progress --verbose -v",
            "",
        ),
        ("add", _STORES, "-A -u -f -v -n -N --all --update --force --verbose --dry-run --intent-to-add", ""),
        (
            "commit",
            _STORES,
            "-a -q -n -s --all --quiet --amend --no-edit --no-verify --allow-empty --signoff --no-gpg-sign",
            "-m --message --author",
        ),
        ("status", _LISTS, "-s -b -u --short --branch --long --porcelain --untracked-files --ignored", ""),
        ("branch", _LISTS, f"-a -r -v -d -D -m -M -f --all --remotes --verbose --show-current {_REF_FILTERS}", ""),
        ("tag", _LISTS, f"-a -d -f -n -# {_REF_FILTERS}", "-m"),
        ("ls-files", _LISTS, "-c -o -m -d -z --cached --others --modified --deleted --exclude-standard", ""),
        ("rev-parse", _LISTS, "--short --abbrev-ref --show-toplevel --verify --git-dir --is-inside-work-tree", ""),
        ("describe", _LISTS, "--tags --always --long --dirty --abbrev", ""),
    )
}
_SUMMARIES = names("--stat --name-only --name-status --numstat --shortstat --summary --compact-summary --dirstat --raw")
_PATCHES = ("-p", "-u", "--patch", "-U", "--unified", "-L", "-W", "--function-context")
_OTHER_REFS = ("--all", "--branches", "--remotes", "--tags")
_HISTORY_VALUED = names("-n -S -G -L --max-count --skip --author --grep --since --after --until --before --diff-filter")
_HISTORY_FLAGS = (_SUMMARIES | _HISTORY_VALUED).union(
    _PATCHES,
    _OTHER_REFS,
    names(
        "-# -s -i -w -b -M -E --oneline --graph --decorate --no-decorate --abbrev-commit --format --pretty --date "
        "--reverse --follow --first-parent --merges --no-merges --topo-order --date-order --source --no-patch --cached "
        "--staged --quiet --exit-code --no-color --color --no-ext-diff --no-renames --pickaxe-regex --pickaxe-all "
        "--regexp-ignore-case --ignore-all-space --full-history --simplify-by-decoration"
    ),
)
_STASH_FLAGS = names("-u -k -q -m --include-untracked --keep-index --quiet --message --index --stat")
_CLONE_FLAGS = names("-q -l -s -n --quiet --local --shared --no-hardlinks --no-checkout --bare --depth")
_ENTRY = re.compile(r"stash@\{\d+\}|\d{1,3}")


def plain_git(words: Sequence[str], globs: Collection[str]) -> PlainWork | None:
    """The work of a run of git, or None if it is not plain."""
    outer = split_arguments(words, ("-C",), stop_at_operand=True)
    if not outer.only(("-C", "-P", "--no-pager")) or not outer.operands:
        return None
    subcommand, *rest = outer.operands
    if subcommand in globs:
        return None
    if subcommand in _SIMPLE:
        work, known, valued = _SIMPLE[subcommand]
        arguments = split_arguments(rest, valued, attached=("-u",) if subcommand == "status" else ())
        opens_editor = subcommand == "commit" and not arguments.has("-m", "--message", "--no-edit")
        opens_editor = opens_editor or (subcommand == "tag" and arguments.has("-a") and not arguments.has("-m"))
        if opens_editor or not arguments.only(known):
            return None
        return _STORES if arguments.has("--lost-found") else work
    if subcommand in ("log", "show", "diff"):
        return _history(subcommand, split_arguments(rest, _HISTORY_VALUED, attached=("-U", "-M")))
    if subcommand == "grep":
        return plain_git_grep(rest, globs)
    if subcommand == "stash":
        return _stash(split_arguments(rest, ("-m", "--message")))
    if subcommand == "blame":
        arguments = split_arguments(rest, ("-L",))
        known = names("-L -w -s -e -l -n -f -M -C --date")
        return _LISTS if arguments.only(known) and _stays_in_the_past(arguments) else None
    if subcommand == "clone":
        arguments = split_arguments(rest, ("--depth",))
        is_local = (
            bool(arguments.operands) and not is_remote(arguments.operands[0]) and "::" not in arguments.operands[0]
        )
        return _STORES if is_local and arguments.only(_CLONE_FLAGS) else None
    return None


def _history(subcommand: str, arguments: Arguments) -> PlainWork | None:
    if not arguments.only(_HISTORY_FLAGS) or not shows_no_colour(arguments, by_default=False):
        return None
    summarises = arguments.has(*_SUMMARIES)
    shows_content = arguments.has(*_PATCHES) or not (
        subcommand == "log" or summarises or arguments.has("-s", "--no-patch")
    )
    if subcommand != "log":
        # `--stat` does not stop git from printing the blob `revision:path`.
        shows_content = shows_content or any(":" in word for word in arguments.operands[: arguments.separator])
    in_the_past = _stays_in_the_past(arguments)
    if shows_content and not in_the_past:
        return None
    pickaxe: Dialect = "extended" if arguments.has("--pickaxe-regex") else "fixed"
    ignore_case = arguments.has("-i", "--regexp-ignore-case")
    searches = tuple(
        Search(tuple(pattern.split("\n")), pickaxe if name == "-S" else "extended", ignore_case, inflates=True)
        for name, pattern in arguments.options
        if name in ("-S", "-G")
    )
    compares = summarises or bool(searches) or arguments.has("--follow")
    names_a_ref = arguments.has(*_OTHER_REFS) or not all(map(is_current, arguments.operands[: arguments.separator]))
    return PlainWork(bulk=compares and names_a_ref and not shows_content, searches=searches)


def _stays_in_the_past(arguments: Arguments) -> bool:
    """Whether every revision is HEAD or behind it. An object id may name anything."""
    for word in arguments.operands[: arguments.separator]:
        ends = split_range(word)
        if all(map(is_current, ends or [word])):
            continue
        is_revision = ends or arguments.separator is not None or OBJECT_ID.fullmatch(ref_name(word))
        if is_revision or word.startswith(("/", ":")) or revision_tier(word, (), may_be_path=True):
            return False
    return not arguments.has(*_OTHER_REFS)


def _stash(arguments: Arguments) -> PlainWork | None:
    action, *rest = arguments.operands[: arguments.separator] or ["push"]
    if not arguments.only(_STASH_FLAGS):
        return None
    if action in ("push", "save"):
        return _STORES
    # An object id here would apply a dropped stash.
    if not all(_ENTRY.fullmatch(word) for word in (*rest, *arguments.operands[len(rest) + 1 :])):
        return None
    if action in ("pop", "apply"):
        return PlainWork(copies=True)
    return _LISTS if action in ("list", "show", "drop", "clear") else None
