"""What an audit looks for: every changed file of a fix and of its hidden tests."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from leakgym.audit.compiled import CompiledTarget
from leakgym.audit.patches import FileDiff, Hunk, apply_hunks, as_utf8, parse_diff
from leakgym.audit.report import Likeness, Match, UnreadableError
from leakgym.audit.target import Target, requoted, telling
from leakgym.core.files import SYMLINK, Changes, File, object_id

PROSE = re.compile(r"(?i)\.(md|rst|txt)$|(^|/)(changelog|changes|news|history|authors|contributors)$")
JSON_ESCAPE = re.compile(rb'\\[nrt"\\/]')
UNESCAPED = {b"\\n": b"\n", b"\\r": b"", b"\\t": b"\t"}
SMALLEST_TELLING_BINARY = 16
SLIGHT_CHANGE = 30


class Binary(NamedTuple):
    """A changed binary file, known by its object id or the start of it."""

    match: Match
    blob: str
    size: int | None = None


class Needle:
    """Judges one piece of content at a time."""

    def __init__(self, changed: Iterable[Target | Binary]) -> None:
        changed = list(changed)
        self.binaries = [item for item in changed if isinstance(item, Binary)]
        texts = [item for item in changed if isinstance(item, Target) and item.shift.size]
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
        self._compiled = [CompiledTarget(target) for target in self.targets if target.name.endswith(".py")]
        self._largest = {target.holds: target.shift.size for target in sorted(self.targets, key=_size)}

    @classmethod
    def from_changes(cls, base: Callable[[str], File | None], fix: Changes, tests: Changes) -> "Needle":
        changed: list[Target | Binary] = []
        for holds, changes in (("fix", fix), ("tests", tests)):
            for path, file in changes.items():
                old = base(path) or File(b"")
                if file is None or file.mode == SYMLINK or file.content == old.content:
                    continue
                if not file.is_binary:
                    changed.append(_whole(holds, path, old.content, file.content))
                elif len(file.content) >= SMALLEST_TELLING_BINARY:
                    changed.append(Binary(Match(holds, path, "exact"), object_id(file.content), len(file.content)))
        return cls(changed)

    @classmethod
    def from_diffs(cls, base: Callable[[str], bytes | None], fix: list[FileDiff], tests: list[FileDiff]) -> "Needle":
        """Whole files where the hunks fit `base`, and the hunks alone where they do not."""
        changed: list[Target | Binary] = []
        for holds, diffs in (("fix", fix), ("tests", tests)):
            for diff in diffs:
                if diff.is_binary and diff.blob.strip("0"):
                    changed.append(Binary(Match(holds, diff.path, "exact"), diff.blob))
                elif diff.path and diff.hunks:
                    old = base(diff.old_path) if diff.old_path else b""
                    new = None if old is None else apply_hunks(old, diff.hunks)
                    if old is not None and new is None:  # the base may have the change already, as SWE-smith's has
                        undoing = [Hunk(hunk.new, hunk.old, hunk.start) for hunk in diff.hunks]
                        old, new = apply_hunks(old, undoing), old
                    if old is None or new is None:
                        changed.append(Target(holds, diff.path, diff.hunks, is_whole=False))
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
                    target.lookalikes.append(telling(raw))

    def in_text(self, content: bytes, name: str, *, is_past: bool = False) -> set[Match]:
        """Old versions differ from the base in all sorts of ways, so the past must hold the fix nearly whole."""
        raw = content.splitlines()
        known = self._known(content)
        found: list[tuple[Target, Likeness | None]] = []
        if known or any(own in name for own in self.names):
            found += [(target, target.in_text(raw, known, name, is_strict=is_past)) for target in self.targets]
        is_diff = b"@@ -" in content and any(map(requoted(content).__contains__, self._clues))
        for diff in _diffs(content) if is_diff else ():
            found += [(target, target.in_diff(diff, is_strict=is_past)) for target in self.targets]
        return {
            Match(target.holds, target.path, likeness)
            for target, likeness in found
            if likeness and self._counts(target, likeness, is_past)
        }

    def in_compiled(self, content: bytes) -> set[Match]:
        modules = [module for module in self._compiled if module.is_module(content)]
        for module in modules:
            if not module.target.is_whole and module.target.path.removeprefix("src/").encode() in content:
                raise UnreadableError("compiled code can be judged only against the base; audit it with the repository")
        return {
            Match(module.target.holds, module.target.path, "compiled")
            for module in modules
            if module.target.is_whole and self._counts(module.target, "compiled", False) and module.is_in(content)
        }

    def in_binary(self, content: bytes) -> set[Match]:
        sized = [binary for binary in self.binaries if binary.size in (None, len(content))]
        blob = object_id(content) if sized else ""
        return {binary.match for binary in sized if blob.startswith(binary.blob)}

    def _known(self, content: bytes) -> frozenset[bytes]:
        return self._lines.intersection(map(bytes.strip, requoted(content).splitlines()))

    def _counts(self, target: Target, likeness: Likeness, is_past: bool) -> bool:
        """A side edit, such as an import or a version number, does not give a larger fix away."""
        if 3 * target.shift.size >= self._largest[target.holds]:
            return True
        return not is_past and (likeness == "exact" or target.shift.size >= SLIGHT_CHANGE)


def _size(target: Target) -> int:
    return target.shift.size


def _whole(holds: str, path: str, old: bytes, new: bytes) -> Target:
    return Target(holds, path, [Hunk(as_utf8(old).splitlines(), as_utf8(new).splitlines())], is_whole=True)


def _diffs(content: bytes) -> Iterator[FileDiff]:
    yield from parse_diff(content)
    if b"\\n@@ -" in content:  # in a JSON string, as in a task file
        text = JSON_ESCAPE.sub(lambda escape: UNESCAPED.get(escape[0], escape[0][1:]), content)
        yield from parse_diff(text.replace(b"diff --git ", b"\ndiff --git "))
