"""The code blocks of the README and the manual, for tests that run them as they stand."""

import ast
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


class Block(NamedTuple):
    page: str
    line: int
    language: str
    text: str


BLOCKS = [
    Block(page.name, token.map[0] + 1, token.info, token.content)
    for page in PAGES
    for token in MarkdownIt().parse(page.read_text(encoding="utf-8"))
    if token.type in ("fence", "code_block")
]


def example(page, words):
    """The one block of that page that holds `words`. Give both as literals, for `claimed` to find."""
    [text] = [block.text for block in BLOCKS if block.page == page and words in block.text]
    return text


@cache
def claimed():
    """The blocks that some test asks for."""
    sources = (path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    asked = [
        [ast.literal_eval(argument) for argument in node.args]
        for source in sources
        if "tests.support.manual" in source
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "example"
    ]
    return {block for block in BLOCKS for page, words in asked if block.page == page and words in block.text}


def execute(code, **names):
    """The names that a Python example leaves, given those that it assumes."""
    exec(compile(code, "<manual>", "exec"), names)
    return names


def variables(**more):
    """Those of a user who has activated this Python's environment."""
    return os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | more


def shell(script, folder, status=0, **more):
    """What a shell example prints."""
    ended = subprocess.run(
        ["bash", "-e", "-c", script], cwd=folder, env=variables(**more), capture_output=True, text=True, check=False
    )
    assert ended.returncode == status, f"{script}\n{ended.stdout[-2000:]}\n{ended.stderr[-3000:]}"
    return ended.stdout
