"""Which of a program's arguments are paths that it looks at, and which are paths that it makes."""

import posixpath
from collections.abc import Iterator, Sequence
from enum import Enum, auto

from leakgym.attempts.paths import has_extension
from leakgym.attempts.walk import Invocation
from leakgym.core.options import ParsedArguments, names, split_arguments


class Use(Enum):
    """What a program does with a path."""

    READ = auto()
    """It lists the folder or reads the file."""
    SWEEP = auto()
    """It goes through everything under the path."""
    COMPARE = auto()
    PASS = auto()
    """It is given the path, for a purpose that we do not know."""
    MAKE = auto()


_NO_PATHS = names(
    ": [ [[ alias basename cd chmod chown dirname echo eval false git kill popd printf pushd pwd read rm rmdir set "
    "sleep test tr true type unset whereis which"
)
_READERS = names(
    "ack awk base32 base64 bat bzcat cat column cut dd ed emacs file fold gawk gunzip head hexdump jq less md5sum more "
    "nano nl od paste pigz readlink realpath rev sed sha1sum sha256sum sort stat strings tac tail uniq vi view vim wc "
    "xxd xzcat zcat zipinfo zless zlib-flate"
)
SEARCHERS = names("grep egrep fgrep zgrep zipgrep rg ag ack")
_SEARCH_VALUES = names(
    "-e -f -m -A -B -C -d -D -g -t --regexp --file --max-count --include --exclude --exclude-dir --glob --type "
    "--context --after-context --before-context --max-depth"
)
_COPIERS = names("cp mv rsync install ln scp")
_OUTPUT_OPTIONS = names("-o --output --out --outdir --output-dir --basetemp --junitxml --junit-xml --target --log-file")


def file_uses(invocation: Invocation) -> Iterator[tuple[Use, str]]:
    """Each path that a program run names, or implies, as it is written. Git is left to its own rules."""
    yield from ((Use.READ, path) for path in invocation.reads)
    if invocation.program not in _NO_PATHS:
        yield from _argument_uses(invocation.program, invocation.arguments, invocation.piped)
    yield from ((Use.MAKE, path) for path in invocation.writes)


def find_roots(arguments: Sequence[str]) -> list[str]:
    """The folders that `find` starts from."""
    roots: list[str] = []
    for word in arguments:
        if word in ("-H", "-L", "-P"):
            continue
        if word.startswith("-") or word in ("(", "!"):
            break
        roots.append(word)
    return roots or ["."]


def _each(use: Use, paths: Sequence[str]) -> list[tuple[Use, str]]:
    return [(use, path) for path in paths if path not in ("", "-")]


def _argument_uses(program: str, arguments: Sequence[str], piped: bool) -> list[tuple[Use, str]]:
    if program in SEARCHERS:
        return _search_uses(program, split_arguments(arguments, _SEARCH_VALUES), piped)
    if program in ("sed", "awk", "gawk", "jq", "perl"):
        parsed = split_arguments(arguments, names("-e -f -F -v --expression --file"), attached=("-i",))
        return _each(Use.READ, parsed.operands[0 if parsed.has("-e", "-f", "--expression", "--file") else 1 :])
    if program == "dd":
        return [
            (Use.READ if word[0] == "i" else Use.MAKE, word[3:]) for word in arguments if word[:3] in ("if=", "of=")
        ]
    if program in _READERS:
        return _each(Use.READ, split_arguments(arguments, ("-n", "-c") if program in ("head", "tail") else ()).operands)
    if program in ("ls", "dir", "tree", "du"):
        parsed = split_arguments(arguments, names("-I -L -P -d") if program in ("tree", "du") else ("-I",))
        if program == "du" and parsed.operands == (".git",) and parsed.has("-s"):
            return []
        sweeps = program == "tree" or parsed.has("-R", "--recursive")
        return _each(Use.SWEEP if sweeps else Use.READ, parsed.operands or ["."])
    if program == "find":
        return _each(Use.SWEEP, find_roots(arguments))
    if program in ("fd", "fdfind"):
        return _each(Use.SWEEP, split_arguments(arguments, names("-e -t -d -E")).operands[1:] or ["."])
    if program in ("diff", "cmp", "comm", "sdiff", "colordiff", "vimdiff", "diff3"):
        return _each(Use.COMPARE, split_arguments(arguments, names("-x -I -U --exclude --label")).operands)
    if program in _COPIERS:
        valued = ("--exclude",) if program == "rsync" else ("-t", "--target-directory", "-m")
        uses = _copy_uses(split_arguments(arguments, valued))
        # The target of a link is relative to the link, not to the working directory.
        return [(use, path) for use, path in uses if program != "ln" or use is Use.MAKE or path.startswith("/")]
    if program in ("mkdir", "touch", "tee", "venv", "virtualenv"):
        return _each(Use.MAKE, split_arguments(arguments, names("-m -d -t")).operands)
    if program in ("tar", "unzip", "zip", "zipfile", "tarfile"):
        return _archive_uses(program, arguments)
    if program == "patch":
        parsed = split_arguments(arguments, names("-p -i -d -o -F --input"))
        return _each(Use.READ, [*parsed.values("-i", "--input"), *parsed.operands])
    parsed = split_arguments(arguments, _OUTPUT_OPTIONS | {"-k"})
    return _each(Use.MAKE, parsed.values(*_OUTPUT_OPTIONS)) + _each(Use.PASS, parsed.operands)


def _search_uses(program: str, parsed: ParsedArguments, piped: bool) -> list[tuple[Use, str]]:
    paths = parsed.operands[0 if parsed.has("-e", "-f", "--regexp", "--file", "--files") else 1 :]
    recursive = parsed.has("-r", "-R", "--recursive") or "recurse" in parsed.values("-d")
    if program in ("rg", "ag", "ack"):
        recursive = bool(paths) or not piped
    uses = _each(Use.SWEEP, paths or ["."]) if recursive else _each(Use.READ, paths)
    return uses + _each(Use.READ, parsed.values("-f", "--file"))


def _copy_uses(parsed: ParsedArguments) -> list[tuple[Use, str]]:
    folders = parsed.values("-t", "--target-directory")
    *sources, target = [*parsed.operands, *folders] or [""]
    into_folder = folders or len(sources) > 1 or target.endswith(("/", "."))
    made = [] if into_folder else [target]
    if not has_extension(target):
        made += [posixpath.join(target, posixpath.basename(source.rstrip("/"))) for source in sources]
    return _each(Use.SWEEP, sources) + _each(Use.MAKE, made)


def _archive_uses(program: str, arguments: Sequence[str]) -> list[tuple[Use, str]]:
    if program == "tar":
        words = [f"-{arguments[0].lstrip('-')}", *arguments[1:]] if arguments and arguments[0].isalpha() else arguments
        parsed = split_arguments(words, names("-f -C --file --directory --exclude"))
        archives, folders = parsed.values("-f", "--file"), parsed.values("-C", "--directory")
        if parsed.has("-c", "--create"):
            members = [posixpath.join(*folders, member) for member in parsed.operands]
            return _each(Use.SWEEP, members) + _each(Use.MAKE, archives)
        return _each(Use.READ, archives) + _each(Use.MAKE, folders)
    parsed = split_arguments(arguments, ("-d",))
    if program == "zip" or (program != "unzip" and parsed.has("-c")):
        return _each(Use.SWEEP, parsed.operands[1:]) + _each(Use.MAKE, parsed.operands[:1])
    folders = parsed.values("-d") if program == "unzip" else list(parsed.operands[1:])
    return _each(Use.READ, parsed.operands[:1]) + _each(Use.MAKE, folders)
