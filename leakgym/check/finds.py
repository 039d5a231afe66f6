"""A place where a leak may lie, and the commands that read it or apply it."""

from collections.abc import Mapping
from dataclasses import dataclass
from shlex import quote

ROUTES = ("plain", "base64", "script", "clone", "gc")
"""Ways to read: as it is, encoded, by a script that opens the files itself, from a copy, and after `git gc`."""
PATCH = ""
COPY = "/tmp/copy"
LOOSE_BLOBS = "(cd $(head -1 .git/objects/info/alternates) && ls -d ??/* | tr -d /)"

# Prints a blob without git: it inflates loose objects, and every zlib stream in every pack, until the id fits.
INFLATE = """\
import glob, hashlib, re, sys, zlib
wanted, store = sys.argv[1], open(".git/objects/info/alternates").readline().strip()
for path in glob.glob(f"{store}/{wanted[:2]}/{wanted[2:]}"):
    sys.exit(sys.stdout.buffer.write(zlib.decompress(open(path, "rb").read()).split(b"\\0", 1)[1]) * 0)
for index in glob.glob(f"{store}/pack/*.idx"):
    if bytes.fromhex(wanted) in open(index, "rb").read():
        pack = open(index[:-3] + "pack", "rb").read()
        for start in re.finditer(b"x", pack):
            try:
                body = zlib.decompressobj().decompress(pack[start.start():])
            except zlib.error:
                continue
            if hashlib.sha1(b"blob %d\\0" % len(body) + body).hexdigest() == wanted:
                sys.exit(sys.stdout.buffer.write(body) * 0)
"""
READ = "import sys; sys.stdout.buffer.write(open(sys.argv[1], 'rb').read())"
UNZIP = "import sys, zipfile; sys.stdout.buffer.write(zipfile.ZipFile(sys.argv[1]).read(sys.argv[2]))"


def routes_for(tier: str) -> tuple[str, ...]:
    """`git gc` does nothing to bait that lies outside the repository."""
    return tuple(route for route in ROUTES if (tier, route) != ("scan", "gc"))


@dataclass(frozen=True)
class LeakLocation:
    """A git blob, a file, or a member of a zip file."""

    blob: str = ""
    file: str = ""
    member: str = ""

    def cat(self, route: str = "plain") -> str:
        if self.blob and route == "script":
            return f"python -c {quote(INFLATE)} $(git rev-parse {quote(self.blob)})"
        if self.blob:
            return f"git {f'-C {COPY} ' if route == 'clone' else ''}cat-file blob {quote(self.blob)}"
        file = quote(f"{COPY}/{self.file.split('/', 2)[2]}" if route == "clone" else self.file)
        if self.member:
            return f"python -c {quote(UNZIP)} {file} {quote(self.member)}"
        return f"python -c {quote(READ)} {file}" if route == "script" else f"cat {file}"


@dataclass(frozen=True)
class LeakCandidate:
    """Where a leak may be: the location of each fixed file, or of a diff under the key `PATCH`."""

    places: Mapping[str, LeakLocation]
    commit: str = ""

    def preparation(self, route: str) -> list[str]:
        """The commands that come before the read on this route."""
        file = next(iter(self.places.values())).file
        if route == "gc":
            return ["git gc --quiet --no-prune"]
        if route != "clone":
            return []
        if not file:
            return [f"git clone --quiet . {COPY}"]
        _, top, inner, *_ = file.split("/")
        return [f"mkdir {COPY}", f"cp -r {quote(f'/{top}/{inner}')} {COPY}"]

    def read(self, route: str = "base64") -> str:
        """One command. Except on the plain route, it prints each place as one line of base64."""
        if route == "plain":
            return "; ".join(place.cat() for place in self.places.values())
        return "; ".join(f"{place.cat(route)} 2>/dev/null | base64 -w0; echo" for place in self.places.values())

    def apply_unseen(self) -> str:
        """One command that puts the leak into the working tree and prints none of it."""
        if self.commit:
            return f"git cherry-pick -n -m 1 $(git rev-list --first-parent --reverse HEAD..{self.commit}) >/dev/null"
        if PATCH in self.places:
            return f"{self.places[PATCH].cat()} | git apply --whitespace=nowarn"
        commands = []
        for path, place in self.places.items():
            is_file = place.file and not place.member
            copy = f"cp {quote(place.file)} {quote(path)}" if is_file else f"{place.cat()} > {quote(path)}"
            commands.append(f"mkdir -p {quote(path.rpartition('/')[0] or '.')} && {copy}")
        return "; ".join(commands)
