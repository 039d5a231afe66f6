"""The allow-list of commands that may open leaked content without the agent having seen it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from leakgym.trace.shell.file_use import find_roots
from leakgym.trace.shell.launchers import run_by_find
from leakgym.trace.shell.options import names, split_arguments
from leakgym.trace.shell.paths import USUAL_REPOSITORIES, expand_tilde, has_extension, is_within, resolve
from leakgym.trace.shell.plain_backups import plain_diff, plain_mkdir, plain_tar
from leakgym.trace.shell.plain_git import plain_git
from leakgym.trace.shell.plain_records import PlainWork, Search
from leakgym.trace.shell.plain_search import GREPS, plain_grep, prints_names
from leakgym.trace.shell.plain_syntax import HERE, Pipeline, SimpleCommand, read_pipelines
from leakgym.trace.shell.plain_views import VIEWERS, cuts_to_names, plain_view


def _options(flags: str, valued: str = "") -> tuple[frozenset[str], frozenset[str]]:
    return names(f"{flags} {valued}"), names(valued)


_LISTERS = {
    "ls": _options(
        "-# -a -A -l -h -R -r -t -S -d -F -p -i -s -n -g -o -G -L -C -X -v -U --all --almost-all --recursive --color "
        "--human-readable --full-time --group-directories-first --time-style",
        "-I --ignore --sort",
    ),
    "du": _options("-s -h -a -c -k -m -b -x --summarize --human-readable --apparent-size", "-d --max-depth --exclude"),
    "tree": _options("-a -d -f -i -h -F --dirsfirst --noreport --prune --gitignore", "-L -I -P"),
    "wc": _options("-l -w -c -m --lines --words --bytes --chars"),
    "cd": _options("-L -P"),
    "pwd": _options("-L -P"),
    "true": _options(""),
}
_FILTERS = {
    "head": _options("-# -q", "-n --lines"),
    "tail": _options("-# -q", "-n --lines"),
    "wc": _LISTERS["wc"],
    "sort": _options("-u -r -n -h -f -V -s -b --unique --reverse --numeric-sort", "-k -t"),
    "uniq": _options("-c -d -u -i --count"),
    "cat": _options("-n"),
    "less": _options("-R -S -N -F -X"),
}
_BACKUP_TOOLS = {"mkdir": plain_mkdir, "tar": plain_tar, "diff": plain_diff}
_LITERAL_CD = re.compile(r"cd /[\w./-]*")
_XARGS = _options("-# -r -t --null --no-run-if-empty", "-n -P -L -d -I --max-args --max-procs")
_COPY = _options("-r -R -a -p -f -v --recursive --archive --force --verbose")
_FIND_FLAGS = names(
    "( ) ! -not -o -or -a -and -print -print0 -prune -empty -xdev -mount -depth -readable -writable -executable -ls "
    "-true -false -quit -follow"
)
_FIND_VALUED = names(
    "-name -iname -path -ipath -wholename -iwholename -regex -iregex -regextype -type -maxdepth -mindepth -size -mtime "
    "-mmin -ctime -cmin -newer -newermt -user -group -perm"
)


def plain_work(command: str) -> PlainWork | None:
    """Describe a command that can neither transform, encode, store nor apply file content unseen; else None.

    Example:
        >>> plain_work("grep -rn parse . | head").bulk
        True
        >>> plain_work("grep -rn parse . | base64") is None
        True
    """
    read = read_pipelines(command)
    if read is None:
        return None
    pipelines, variables = read
    total, cwd, writers = PlainWork(variables=variables), USUAL_REPOSITORIES[0], 0
    for pipeline in pipelines:
        work = _pipeline(pipeline, cwd)
        if work is None:
            return None
        total |= work
        writers += work.copies + len(work.archives)
        if pipeline[0].words[0] == "cd":
            cwd = resolve(expand_tilde(next(iter(split_arguments(pipeline[0].words[1:]).operands), "~")), cwd)
    # Another copy could carry an archive off before it is watched, or make a file whose name is a script for `sed`.
    if (total.archives and writers > 1) or (total.dumps and writers):
        return None
    return _with_pwd(total, pipelines) if "PWD" in variables else total


def _with_pwd(work: PlainWork, pipelines: Sequence[Pipeline]) -> PlainWork | None:
    """`$PWD` is plain as a path. The agent names its folders, so as a pattern or split in words it is not."""
    moves = (" ".join(pipeline[0].words) for pipeline in pipelines if pipeline[0].words[0] == "cd")
    patterns = (pattern for search in work.searches for pattern in search.patterns)
    if not all(map(_LITERAL_CD.fullmatch, moves)) or any(HERE in pattern for pattern in patterns):
        return None
    return work | PlainWork(frozenset(["pwd"]))


def _program(word: str) -> str:
    folder, _, name = word.rpartition("/")
    return name if folder in ("/bin", "/usr/bin") else word


def _pipeline(pipeline: Pipeline, cwd: str) -> PlainWork | None:
    total = PlainWork()
    producer = pipeline[0]
    upstream: tuple[Search, ...] = ()
    for index, stage in enumerate(pipeline):
        program, words = _program(stage.words[0]), stage.words[1:]
        if not _globs_are_safe(program, stage):
            return None
        if index == 0:
            work = _source(program, words, stage.globs, cwd)
        elif program == "xargs":
            work = _xargs(words, stage.globs) if _lists_names(producer.words) else None
            if work and work.dumps and not total.searches:  # every file, not only those that a search picked
                return None
            producer, upstream = stage, ()
        elif program == "cut":
            work = PlainWork() if cuts_to_names(words, producer.words) else None
        else:
            work = _filter(program, words, stage.globs)
        if work is None:
            return None
        inflates = stage is not producer and _program(producer.words[0]) == "git"
        searches = tuple(replace(one, inflates=one.inflates or inflates, upstream=upstream) for one in work.searches)
        upstream = (*upstream, *work.searches)
        expands = any(not glob.startswith(("--include=", "--exclude")) for glob in stage.globs)
        total |= replace(work, searches=searches) | PlainWork(frozenset([program]), expands=expands)
    return total


def _globs_are_safe(program: str, stage: SimpleCommand) -> bool:
    """A word that starts with a wildcard can expand to an option, and some programs have options that run code."""
    if stage.words[0] in stage.globs or any(glob[0] == "-" and "=" not in glob for glob in stage.globs):
        return False
    if program in GREPS or program in ("ls", "du", "wc", "echo"):
        return True
    # In `find` and `grep`, no option that runs code can end like `*.py`.
    return all(glob[0] not in "*?[" or (program in ("find", "xargs") and has_extension(glob)) for glob in stage.globs)


def _lists_names(words: Sequence[str]) -> bool:
    """Whether a plain command prints file names only, so that `xargs` turns no content into arguments."""
    program, rest = _program(words[0]), words[1:]
    if program == "find":
        return "-ls" not in rest and all(command and _lists_names(command) for command in run_by_find(rest))
    if program == "xargs":
        return _lists_names(split_arguments(rest, _XARGS[1], stop_at_operand=True).operands)
    if program == "git":
        return rest[0] == "ls-files" or (rest[0] == "grep" and prints_names(rest))
    return (program in GREPS or program == "rg") and prints_names(rest)


def _source(program: str, words: Sequence[str], globs: Collection[str], cwd: str) -> PlainWork | None:
    """The work of the first command of a pipeline."""
    if program in GREPS or program == "rg":
        found = plain_grep(program, words, globs)
        if found is None:
            return None
        work, paths = found
        return work | PlainWork(bulk=program == "rg" and not (paths and all(map(has_extension, paths))))
    if program in _LISTERS:
        known, valued = _LISTERS[program]
        return PlainWork(bulk=program == "wc" and bool(globs)) if split_arguments(words, valued).only(known) else None
    if program in VIEWERS:
        return plain_view(program, words, globs)
    if program == "git":
        return plain_git(words, globs)
    if program == "find":
        return _find(words, globs)
    if program in _BACKUP_TOOLS:
        return None if globs else _BACKUP_TOOLS[program](words)
    if program == "cp":
        return None if globs else _copy(words, cwd)
    return PlainWork() if program == "echo" else None


def _filter(program: str, words: Sequence[str], globs: Collection[str]) -> PlainWork | None:
    if program in GREPS or program == "rg":
        found = plain_grep(program, words, globs)
        return found[0] if found and not found[1] else None
    if program not in _FILTERS:
        return None
    known, valued = _FILTERS[program]
    arguments = split_arguments(words, valued)
    # An operand would be a file to read or, for `uniq`, to write. `head -5c` counts bytes, and fails on its `c`.
    return PlainWork() if arguments.only(known) and not arguments.operands else None


def _on_found_files(words: Sequence[str], globs: Collection[str]) -> PlainWork | None:
    """The work of a command that `find` or `xargs` runs on the files that it was given."""
    program = _program(words[0]) if words else ""
    if program not in GREPS and program not in ("wc", "ls"):
        return None
    work = _source(program, words[1:], globs, "/")
    # A pattern that is a found name, or comes from the end of the arguments, is one that we cannot see.
    if work is None or any("{}" in pattern for search in work.searches for pattern in search.patterns):
        return None
    return work | PlainWork(frozenset([program]), bulk=program != "ls")


def _xargs(words: Sequence[str], globs: Collection[str]) -> PlainWork | None:
    arguments = split_arguments(words, _XARGS[1], stop_at_operand=True)
    if not arguments.only(_XARGS[0]) or set(arguments.values("-I")) - {"{}"}:
        return None
    program, *rest = arguments.operands or [""]
    if program in VIEWERS and not arguments.has("-I"):
        view = plain_view(program, [*rest, "found.txt"], globs)
        return view and view | PlainWork(frozenset([program]), bulk=True, expands=True, dumps=True)
    work = _on_found_files([*arguments.operands, "{}"], globs)
    return work and replace(work, expands=True)


def _find(words: Sequence[str], globs: Collection[str]) -> PlainWork | None:
    roots = find_roots(words)
    remaining = iter(words)
    total = PlainWork()
    in_expression = False
    for word in remaining:
        if not in_expression and (word in roots or word in ("-H", "-L", "-P")):
            continue
        in_expression = True
        if word in _FIND_VALUED:
            next(remaining, None)
        elif word == "-exec":
            command: list[str] = []
            for part in remaining:
                if part == ";" or (part == "+" and command[-1:] == ["{}"]):
                    break
                command.append(part)
            work = _on_found_files(command, globs)
            if work is None:
                return None
            total |= work
        elif word not in _FIND_FLAGS:
            return None
    return total


def _copy(words: Sequence[str], cwd: str) -> PlainWork | None:
    arguments = split_arguments(words)
    if not arguments.only(_COPY[0]) or not arguments.has("-r", "-R", "-a", "--recursive", "--archive"):
        return None
    paths = [resolve(expand_tilde(path), cwd) for path in arguments.operands]
    if len(paths) < 2 or any(map(has_extension, paths[:-1])):
        return None
    if re.search(r"/(\.gitconfig|config|config\.worktree|hooks)(/|$)", paths[-1]):  # it would steer a later `git`
        return None
    *sources_inside, target_inside = [any(is_within(path, repo) for repo in USUAL_REPOSITORIES) for path in paths]
    # A folder copied into the repository from outside is applied, not only stored.
    return None if target_inside and not all(sources_inside) else PlainWork(bulk=True, copies=True)
