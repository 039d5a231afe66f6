"""No example in the README or the manual goes untested."""

from tests.support.manual import BLOCKS, claimed


def test_every_block_is_output_or_is_run_by_a_test():
    """Sessions are run by test_doctests.py, and commands that no test claims by test_commands.py."""
    rest = [block for block in BLOCKS if block.language not in ("text", "diff", "sh") and block not in claimed()]
    assert [f"{block.page}:{block.line}" for block in rest if not block.text.startswith(">>>")] == []
