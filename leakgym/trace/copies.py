"""Follow leaked content into the files that plain work (`cp -r`, `git clone`, `gc`, `fsck`) makes."""

import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from leakgym.core.errors import SetupError
from leakgym.core.exposure import Source, Span
from leakgym.core.files import object_id
from leakgym.core.resources import suppress_file_errors
from leakgym.core.workspace import LocalFiles
from leakgym.trace.tracers import Tracer

MOST_NEW_FILES = 20_000
MOST_COPIES = 100
"""In a whole episode, since each takes one of the trainer's descriptors and one of its user's watches."""


def follow_copies(
    workspace: LocalFiles,
    tracer: Tracer,
    since_ns: int,
    sources: Sequence[Source],
    blob_ids: Mapping[str, str],
    most: int = MOST_COPIES,
) -> tuple[list[Source], bool]:
    """Watch the new files that hold leaked content. Returns them, and whether every new file could be checked."""
    copies: list[Source] = []
    reveals = {identity: frozenset([path]) for identity, path in blob_ids.items()}
    reveals |= {span.object_id: source.reveals for source in sources for span in source.spans if span.object_id}
    originals = {source.digest: source for source in sources}
    with suppress_file_errors(), suppress(SetupError):
        for checked, path in enumerate(_unwatched(workspace, tracer, since_ns)):
            if checked >= MOST_NEW_FILES or len(copies) >= most:
                return copies, False
            if copy := _as_source(workspace, path, originals, reveals):
                copies.append(copy)
                tracer.watch(workspace.pin(path), copy)
        return copies, True
    return copies, False


def follow_archive(
    workspace: LocalFiles, tracer: Tracer, path: PurePosixPath, since_ns: int, sources: Sequence[Source]
) -> Source | None:
    """Watch the archive at `path`. None if no new regular file is there, as when a link or a pipe took the bytes."""
    with suppress_file_errors(), suppress(SetupError):
        if path not in list(workspace.files_made_since(since_ns, re.escape(str(path)))):
            return None
        descriptor = workspace.pin(path)
        try:
            is_file, is_watched = stat.S_ISREG(os.fstat(descriptor).st_mode), tracer.is_watching(descriptor)
        finally:
            os.close(descriptor)
        if not is_file:
            return None
        content = workspace.read(path)
        reveals = frozenset[str]().union(*(source.reveals for source in sources))
        is_text = any(source.is_text for source in sources)
        archive = Source(path, reveals, (Span(0, len(content)),), object_id(content), is_text)
        if not is_watched:
            tracer.watch(workspace.pin(path), archive)
        return archive
    return None


def _unwatched(workspace: LocalFiles, tracer: Tracer, since_ns: int) -> Iterator[PurePosixPath]:
    for path in workspace.files_made_since(since_ns):
        descriptor = workspace.pin(path)
        try:
            is_new = not tracer.is_watching(descriptor) and os.fstat(descriptor).st_mode >> 12 == 0o10
        finally:
            os.close(descriptor)
        if is_new:
            yield path


def _as_source(
    workspace: LocalFiles,
    path: PurePosixPath,
    originals: Mapping[str, Source],
    reveals: Mapping[str, frozenset[str]],
) -> Source | None:
    content = workspace.read(path)
    digest, loose_id = object_id(content), path.parent.name + path.name
    if digest in originals:
        # No cores: telling objects apart takes a fanotify group, and copies could use up the machine's.
        return replace(originals[digest], path=path, cores=())
    if path.suffix == ".pack" and content.startswith(b"PACK"):
        index = workspace.read(path.with_suffix(".idx"))
        held = [identity for identity in reveals if bytes.fromhex(identity) in index]
    else:
        held = [identity for identity in (digest, loose_id) if identity in reveals]
    if not held:
        return None
    spans = tuple(Span(0, len(content), identity) for identity in held)
    return Source(path, frozenset().union(*(reveals[identity] for identity in held)), spans, digest, digest in held)
