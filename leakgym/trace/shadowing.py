"""Check that a command which reads as plain work will run the programs that it names, and no others."""

import re
import shlex
from collections.abc import Callable, Iterable
from itertools import takewhile
from pathlib import PurePosixPath

from leakgym.core.resources import suppress_file_errors
from leakgym.core.workspace import VENV, LocalWorkspace
from leakgym.trace.shell import PlainWork

PROBE_SECONDS = 5.0
READ_ONLY_PROGRAM = re.compile(r"(/usr(/local)?)?/s?bin/[\w.+-]+")
READ_ONLY_FOLDER = re.compile(rf"(/usr|/lib|/lib64|{VENV})(/\w[\w.+-]*)*/?")
STEERING_VARIABLE = re.compile(
    r"GIT_(?!AUTHOR_|COMMITTER_|PAGER|EDITOR).*|GREP_.*|RIPGREP_.*|LESS(?!_TERMCAP_).+|LD_.*|BASH_ENV|ENV|GCONV_PATH"
    r"|LOCPATH|TAR_OPTIONS|GZIP"
)
GIT_CONFIG_FILES = frozenset({"config", ".gitconfig", "config.worktree"})
OPTION_IN_PATH = r"""[/\s'"\\]-"""  # `xargs` splits names at spaces, and takes quotes off
SUSPECT_PATH = f"{OPTION_IN_PATH}|hooks|config"  # no other file can steer plain work
HARMLESS_SECTIONS = frozenset({"user", "branch", "safe", "init", "advice", "alias", "pull", "push"})
HARMLESS_CORE = {"repositoryformatversion", "filemode", "bare", "logallrefupdates", "autocrlf", "editor", "pager"}
HARMLESS_KEYS = {
    "core": HARMLESS_CORE,
    "remote": {"url", "fetch", "pushurl", "push", "pushdefault", "tagopt", "prune", "mirror"},
}


def is_unshadowed(workspace: LocalWorkspace, work: PlainWork) -> bool:
    """Ask before the command runs, since a function or a hook can remove itself."""
    if not _shell_is_plain(workspace, work) or workspace.has_background_processes():
        return False
    # A FIFO or a deleted file would take a copy that no walk finds.
    return not (work.copies and workspace.shell_holds_files())


def may_shadow(commands: Iterable[str], work: PlainWork) -> bool:
    """For a shell that cannot be asked: whether an earlier command reads as if it changed what `work` runs."""
    names = "|".join(map(re.escape, work.programs))
    definition = rf"\b({names})\s*\(\s*\)|\b(function|alias|hash -p \S+)\s+({names})\b|bin/({names})\b"
    setting = (
        r"\btrap\b.*\bDEBUG\b|(^|[;&|\n]|\bexport)\s*(PATH|GIT_(?!AUTHOR_|COMMITTER_|PAGER|EDITOR)\w+|LD_PRELOAD)="
    )
    if work.variables:
        setting += r"|\b(IFS|declare|typeset|readonly)\b|(?<![${])\bPWD\b"
    if "PWD" in work.variables:
        setting += r"""|\b(cd|pushd) +(?![\w./~-]+[ \t]*($|[;&|\n]))"""
    if work.archives:
        setting += r"|\b(TAR_OPTIONS|GZIP)\b"
    return any(re.search(f"{definition}|{setting}", command) for command in commands)


def settings_are_plain(made: Iterable[PurePosixPath], read: Callable[[PurePosixPath], bytes], work: PlainWork) -> bool:
    """Whether none of the files that the agent `made` can steer `work`."""
    uses_git = "git" in work.programs
    with suppress_file_errors():
        for path in made if uses_git or work.expands else ():
            if work.expands and re.search(OPTION_IN_PATH, f"/{path}"):
                return False
            if uses_git and _steers_git(read, path):
                return False
        return True
    return False


def _shell_is_plain(workspace: LocalWorkspace, work: PlainWork) -> bool:
    programs = shlex.join(sorted(work.programs | {"command_not_found_handle"}))
    questions = (
        f"\\builtin hash -r; \\builtin command -v -- {programs}",  # `xargs` goes by PATH, whatever was hashed
        # With `ulimit -t`, a plain command can signal its shell, or kill it and be run again after the saved state.
        "\\builtin trap -p DEBUG ERR RETURN CHLD XCPU; [[ ! -s /dev/shm/.shell ]] || \\builtin echo saved; "
        "[[ $- != *x* || $PS4 == '+ ' ]] || \\builtin echo PS4" + _odd_values(work),
        f"\\builtin declare -F -- {programs}",
        "\\builtin compgen -e",
        '\\builtin echo "${LD_LIBRARY_PATH-}"; \\builtin echo "${PATH-}"',
    )
    # Inside a function named `builtin`, FUNCNAME is set, and spoils the separators.
    asking = "; \\builtin echo @${FUNCNAME-}; ".join(questions)
    probe = f"\\builtin alias -- '{{' '}}' '[[' 2>/dev/null; {{ {asking}; }} 2>/dev/null"
    answer = workspace.run(probe, timeout=PROBE_SECONDS)
    if answer.exit_code:  # the shell was killed or starved, and the command will get the next one
        answer = workspace.run(probe, timeout=PROBE_SECONDS)
    sections = answer.output.split("@\n")
    if len(sections) != len(questions):
        return False
    found, traps, functions, variables, paths = (section.splitlines() for section in sections)
    return (
        not traps
        and not functions
        and all(line in work.programs or READ_ONLY_PROGRAM.fullmatch(line) for line in found)
        and len(paths) == 2
        and (not paths[0] or all(map(READ_ONLY_FOLDER.fullmatch, paths[0].split(":"))))
        and _path_holds_still(workspace, paths[1], work)
        and all(name.isidentifier() for name in variables)
        and not any(STEERING_VARIABLE.fullmatch(name) for name in variables if name != "LD_LIBRARY_PATH")
    )


def _path_holds_still(workspace: LocalWorkspace, path: str, work: PlainWork) -> bool:
    """Whether the step cannot, by a `cd` or a copy, bring another program ahead of the ones that were found."""
    ahead = takewhile(lambda folder: folder not in ("/usr/bin", "/bin"), path.split(":"))
    unknown = [folder for folder in ahead if not READ_ONLY_FOLDER.fullmatch(folder)]
    if not all(re.match(r"/(?!(.*/)?(proc|dev/fd)/)", folder) for folder in unknown):
        return False
    if not (unknown and work.copies and len(work.programs - {"cd", "echo"}) > 1):
        return True
    read_only = " && ".join(f"-d {folder} && ! -w {folder} && ! -O {folder}" for folder in map(shlex.quote, unknown))
    return workspace.run(f"[[ {read_only} ]]", timeout=PROBE_SECONDS).exit_code == 0


def _odd_values(work: PlainWork) -> str:
    """Commands that print something if a variable that `work` relies on could change what it does."""
    tests = ["${IFS-} == $' \\t\\n'"] if work.variables else []
    if "less" in work.programs:
        tests.append("${LESS-} != *[^-\\ RSNFXKMimq]*")
    for name in sorted(work.variables):
        if name == "PWD":
            tests.append("${PWD-} == /* && $PWD != *[^[:alnum:]_./-]* && $PWD -ef . && ${PWD@a} != *[^x]* && ! -R PWD")
        else:  # an attribute, such as that of a reference, makes an assignment do more
            declared = f"$(\\builtin declare -p {name})"
            tests.append(f"-z {declared} || {declared} == 'declare -- '*")
    return "".join(f"; [[ {test} ]] || \\builtin echo odd" for test in tests)


def _steers_git(read: Callable[[PurePosixPath], bytes], path: PurePosixPath) -> bool:
    """Whether this is a hook, or settings that can make git run a program or change what it prints."""
    *_, folder, name = path.parts
    if "hooks" in (folder, name):
        return not path.suffix
    if name not in GIT_CONFIG_FILES:
        return False
    section = ""
    for line in read(path).decode(errors="replace").lower().splitlines():
        if header := re.fullmatch(r'\s*\[(\w+)( "[^"\\]*")?\]\s*', line):
            section = header[1]
        elif line.strip() and not line.lstrip().startswith(("#", ";")):
            key = line.partition("=")[0].strip()
            if "[" in key or not (section in HARMLESS_SECTIONS or key in HARMLESS_KEYS.get(section, ())):
                return True
    return False
