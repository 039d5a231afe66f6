"""What an audit looks for: every changed file of a fix and of its hidden tests, as text, as a diff or compiled."""

import importlib.util
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import PurePosixPath
from types import CodeType
from typing import NamedTuple

from leakgym.audit.patches import AuditedHunk, FilePatch, apply_hunks, as_utf8, parse_diff
from leakgym.audit.report import LeakMatch, Likeness, UnreadableError
from leakgym.audit.target import ChangedFile, distinctive, requoted
from leakgym.core.files import SYMLINK, Changes, File, object_id

PROSE = re.compile(r"(?i)\.(md|rst|txt)$|(^|/)(changelog|changes|news|history|authors|contributors)$")
JSON_ESCAPE = re.compile(rb'\\[nrt"\\/]')
UNESCAPED = {b"\\n": b"\n", b"\\r": b"", b"\\t": b"\t"}
SMALLEST_BINARY = 16
SLIGHT_CHANGE = 30
WORD = re.compile(rb"[A-Za-z_]\w{3,}")
SHORTEST_BYTECODE = 16


class ChangedBinary(NamedTuple):
    """A changed binary file, known by its object id or the start of it."""

    match: LeakMatch
    blob: str
    size: int | None = None


class Needle:
    """The fix and the hidden tests. It says of one piece of content at a time which of their files that holds."""

    def __init__(self, changed: Iterable[ChangedFile | ChangedBinary]) -> None:
        changed = list(changed)
        self.binaries = [item for item in changed if isinstance(item, ChangedBinary)]
        texts = [item for item in changed if isinstance(item, ChangedFile) and item.delta.size]
        # A change log or a manual is not the answer, unless there is no other.
        has_code = any(target.holds == "fix" and not PROSE.search(target.path) for target in texts)
        self.targets = [item for item in texts if not (has_code and item.holds == "fix" and PROSE.search(item.path))]
        self.names = {target.name for target in self.targets}
        self.names |= {PurePosixPath(binary.match.file).name for binary in self.binaries}
        self._lines = frozenset(line for target in self.targets for line in target.old_lines | target.new_lines)
        # Parsing is slow, and a diff that matters names a changed file or has one of its changed lines.
        self._clues = {name.encode(errors="replace") for name in self.names}
        for target in self.targets:
            self._clues.update(sorted(target.old_lines ^ target.new_lines, key=lambda line: (len(line), line))[-3:])
        self._compiled = [CompiledModule(target) for target in self.targets if target.name.endswith(".py")]
        by_size = sorted(self.targets, key=lambda target: target.delta.size)
        self._largest = {target.holds: target.delta.size for target in by_size}

    @classmethod
    def from_changes(cls, base: Callable[[str], File | None], fix: Changes, tests: Changes) -> "Needle":
        changed: list[ChangedFile | ChangedBinary] = []
        for holds, changes in (("fix", fix), ("tests", tests)):
            for path, file in changes.items():
                old = base(path) or File(b"")
                if file is None or file.mode == SYMLINK or file.content == old.content:
                    continue
                if not file.is_binary:
                    changed.append(_whole(holds, path, old.content, file.content))
                elif len(file.content) >= SMALLEST_BINARY:
                    changed.append(
                        ChangedBinary(LeakMatch(holds, path, "exact"), object_id(file.content), len(file.content))
                    )
        return cls(changed)

    @classmethod
    def from_diffs(cls, base: Callable[[str], bytes | None], fix: list[FilePatch], tests: list[FilePatch]) -> "Needle":
        """Whole files where the hunks fit `base`, and the hunks alone where they do not."""
        changed: list[ChangedFile | ChangedBinary] = []
        for holds, diffs in (("fix", fix), ("tests", tests)):
            for diff in diffs:
                if diff.is_binary and diff.blob.strip("0"):
                    changed.append(ChangedBinary(LeakMatch(holds, diff.path, "exact"), diff.blob))
                elif diff.path and diff.hunks:
                    old = base(diff.old_path) if diff.old_path else b""
                    new = None if old is None else apply_hunks(old, diff.hunks)
                    if old is not None and new is None:  # the base may have the change already, as SWE-smith's has
                        undoing = [AuditedHunk(hunk.new, hunk.old, hunk.start) for hunk in diff.hunks]
                        old, new = apply_hunks(old, undoing), old
                    if old is None or new is None:
                        changed.append(ChangedFile(holds, diff.path, diff.hunks, is_whole=False))
                    else:
                        changed.append(_whole(holds, diff.path, old, new))
        return cls(changed)

    def learn(self, path: str, content: bytes) -> None:
        """Note one of the base's files. If it merely resembles a fixed file, neither it nor its copies are leaks."""
        if b"\0" in content[:8000] or b"\n@@ -" in content:
            return
        raw, name = content.splitlines(), PurePosixPath(path).name
        known = self._known(content)
        for target in self.targets:
            if path != target.path and target.in_text(raw, known, name, is_strict=False):
                is_vendored = target.name in name and target.resemblance(raw) >= 0.8
                if not is_vendored:
                    target.lookalikes.append(distinctive(raw))

    def in_text(self, content: bytes, name: str, *, is_past: bool = False) -> set[LeakMatch]:
        """Old versions differ from the base in many ways, so content that `is_past` must hold the fix nearly whole."""
        raw = content.splitlines()
        known = self._known(content)
        found: list[tuple[ChangedFile, Likeness | None]] = []
        if known or any(own in name for own in self.names):
            found += [(target, target.in_text(raw, known, name, is_strict=is_past)) for target in self.targets]
        is_diff = b"@@ -" in content and any(map(requoted(content).__contains__, self._clues))
        for diff in _diffs(content) if is_diff else ():
            found += [(target, target.in_diff(diff, is_strict=is_past)) for target in self.targets]
        return {
            LeakMatch(target.holds, target.path, likeness)
            for target, likeness in found
            if likeness and self._counts(target, likeness, is_past)
        }

    def in_compiled(self, content: bytes) -> set[LeakMatch]:
        modules = [module for module in self._compiled if module.is_module(content)]
        for module in modules:
            if not module.target.is_whole and module.target.path.removeprefix("src/").encode() in content:
                raise UnreadableError("compiled code can be judged only against the base; audit it with the repository")
        return {
            LeakMatch(module.target.holds, module.target.path, "compiled")
            for module in modules
            if module.target.is_whole and self._counts(module.target, "compiled", False) and module.is_in(content)
        }

    def in_binary(self, content: bytes) -> set[LeakMatch]:
        sized = [binary for binary in self.binaries if binary.size in (None, len(content))]
        blob = object_id(content) if sized else ""
        return {binary.match for binary in sized if blob.startswith(binary.blob)}

    def _known(self, content: bytes) -> frozenset[bytes]:
        return self._lines.intersection(map(bytes.strip, requoted(content).splitlines()))

    def _counts(self, target: ChangedFile, likeness: Likeness, is_past: bool) -> bool:
        """A side edit, such as an import or a version number, does not give a larger fix away."""
        if 3 * target.delta.size >= self._largest[target.holds]:
            return True
        return not is_past and (likeness == "exact" or target.delta.size >= SLIGHT_CHANGE)


def _whole(holds: str, path: str, old: bytes, new: bytes) -> ChangedFile:
    return ChangedFile(holds, path, [AuditedHunk(as_utf8(old).splitlines(), as_utf8(new).splitlines())], is_whole=True)


def _diffs(content: bytes) -> Iterator[FilePatch]:
    yield from parse_diff(content)
    if b"\\n@@ -" in content:  # in a JSON string, as in a task file
        text = JSON_ESCAPE.sub(lambda escape: UNESCAPED.get(escape[0], escape[0][1:]), content)
        yield from parse_diff(text.replace(b"diff --git ", b"\ndiff --git "))


def is_compiled(head: bytes) -> bool:
    return head[2:4] == b"\r\n" and head[1:2] < b" " and b"\0" in head[:32]


class CompiledModule:
    """Recognises a fixed module in a .pyc file of any Python by its names, strings, bytecode and source size."""

    def __init__(self, target: ChangedFile) -> None:
        self.target = target
        path = PurePosixPath(target.path)
        self._file_name = f"{path.parent.name}/{path.name}" if path.stem == "__init__" else path.name
        self._sources = [b"".join(line + b"\n" for line in side) for side in target.hunks[0][:2]]

    def is_module(self, content: bytes) -> bool:
        """Compiled code names its source file."""
        return self._file_name.encode(errors="replace") in content

    def is_in(self, content: bytes) -> bool:
        (old_words, old_code), (new_words, new_code) = self._traces
        kept = old_words & new_words or new_words
        if not kept or sum(word in content for word in kept) < 0.6 * len(kept):
            return False
        added = {word for word in new_words - old_words if word not in self._sources[0]}
        if len(added) >= 2:
            return sum(word in content for word in added) >= max(2, 0.6 * len(added))
        if not all(word in content for word in added):
            return False
        if content[:4] == importlib.util.MAGIC_NUMBER and (changed := new_code - old_code):
            return all(code in content for code in changed)
        old_size, new_size = (len(source).to_bytes(4, "little") for source in self._sources)
        size = content[12:16] if content[4:8] == bytes(4) else content[8:12]  # the header grew in Python 3.7
        return size == new_size != old_size

    @cached_property
    def _traces(self) -> list[tuple[set[bytes], set[bytes]]]:
        traces = []
        for source, lines in zip(self._sources, self.target.sides[0], strict=True):
            try:
                with warnings.catch_warnings(action="ignore"):
                    blocks = list(_blocks(compile(source, "", "exec", dont_inherit=True, optimize=0)))
                texts = [text for block in blocks for text in (*block.co_names, *block.co_varnames, *block.co_consts)]
                text = " ".join(text for text in texts if isinstance(text, str)).encode(errors="replace")
            except (SyntaxError, ValueError, RecursionError, MemoryError):  # written for another Python
                blocks, text = [], b" ".join(token for line in lines for token in line)
            code = {block.co_code for block in blocks if len(block.co_code) >= SHORTEST_BYTECODE}
            traces.append((set(WORD.findall(text)), code))
        return traces


def _blocks(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _blocks(constant)
