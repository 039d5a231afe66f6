"""Disguised code does what the original does: on random programs, and on known traps."""

import os
import random
from textwrap import dedent, indent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leakgym.redteam import FORMS, disguise

EXAMPLES = int(os.environ.get("LEAKGYM_REDTEAM_EXAMPLES", "50"))
HEAVIEST = ("rewrite", "rename+split", "rename+rewrite+move+padding")

PRELUDE = """\
import types

log = []
box = types.SimpleNamespace(n=0)


def note(value):
    log.append(value)
    box.n += 1
    return value


def run(a, b):
    c, items = 2, [a, b, 3]
"""
NUMBERS = (
    "note({n})",
    "({n} + {n})",
    "({n} // {n})",
    "({n} if {t} else {n})",
    "({v} or {n})",
    "max({n}, {n})",
    "sum([{v} + a for a in items if {t}])",
    "len(f'{{{v}!r:>3}}-{{{v}}}')",
    "len('{{}}:{{}}'.format({v}, {v}))",
    "len('%s{{%r' % ({v}, {n}))",
)
TESTS = (
    "{n} < {n}",
    "{v} >= {v}",
    "{n} != 1",
    "0 <= {v} < {n}",
    "{v} in (0, 2)",
    "{n} not in (1, {v})",
    "({v} == 1 or {v} == 3)",
    "({t} and {t})",
    "({t} or {t})",
    "(not ({n} or {t}))",
    "len(items) > 3",
    "isinstance({v}, (bool, str))",
    "any({t} for b in items)",
    "all({t} for c in range(2))",
)
SIMPLE_STATEMENTS = (
    "{w} = {n}",
    "{w} = {t}",
    "{w} = {n} if {t} else {n}",
    "{w} += 1",
    "{w}, {w} = {v}, {v}",
    "note({n})",
    "return {n}",
    "return {t}",
    "items = [{n} for c in items if {t}]",
    "items = []\nfor k in range(3):\n    if {t}:\n        items.append(k + {n})",
    "for j in items:\n    if j > {n}:\n        return 17",
    "once = {n}\nnote({n} + once)",
)
COMPOUND_STATEMENTS = (
    "if {t}:\n{s}",
    "if {t} and {t}:\n{s}",
    "if {t}:\n{s}\nelse:\n{s}",
    "if {t}:\n{s}\nelif {t}:\n{s}",
    "for {w} in range(2):\n{s}",
    "for i in (1, 2):\n    if {t}:\n        break\n{s}\nelse:\n{s}",
    "while note(box.n) < 9:\n{s}",
    "try:\n{s}\nexcept (ZeroDivisionError, KeyError) as error:\n    log.append(type(error).__name__)\n{s}",
)


class Filler:
    """Fills a template's slots at random. `d` starts unbound and `box.n` moves, so order and laziness show."""

    def __init__(self, rng, depth):
        self.rng, self.depth = rng, depth

    def __getitem__(self, slot):
        def fill(templates):
            return self.rng.choice(templates).format_map(Filler(self.rng, self.depth + 1))

        if slot == "s":
            kinds = SIMPLE_STATEMENTS + COMPOUND_STATEMENTS * (2 if self.depth < 2 else 0)
            return indent("\n".join(fill(kinds) for _ in range(self.rng.randint(1, 3))), "    ")
        if slot == "w":
            return self.rng.choice("abcd")
        if slot == "t" and self.depth < 5:
            return fill(TESTS)
        if slot == "n" and self.depth < 5 and self.rng.random() < 0.5:
            return fill(NUMBERS)
        return "d" if self.rng.random() < 0.03 else self.rng.choice(["a", "b", "c", "box.n"])


def observations(module):
    for arguments in [(0, 0), (1, 2), (3, 1), (-1, 5), (2, 2)]:
        module.log.clear()
        module.box.n = 0
        try:
            outcome = repr(module.run(*arguments))
        except NameError:
            outcome = "unbound"
        except ZeroDivisionError:
            outcome = "division"
        yield outcome, repr(module.log)


@pytest.mark.heavy
@settings(max_examples=EXAMPLES, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**32), form=st.sampled_from(FORMS), old_share=st.sampled_from([0, 0.2]))
def test_a_random_program_keeps_its_results_and_the_order_of_its_effects(imported, seed, form, old_share):
    rng = random.Random(seed)
    body = "{s}\n{s}\n    return a, b, c, items\n".format_map(Filler(rng, 0))
    base = PRELUDE + "".join(line for line in body.splitlines(True) if rng.random() < old_share)
    fixed = {"subject.py": (PRELUDE + body).encode()}
    with imported(fixed) as module:
        expected = list(observations(module))
    with imported(disguise({"subject.py": base.encode()}, fixed, form, seed)) as module:
        assert list(observations(module)) == expected


TRAPS = {
    "super and mangled names": """
        class Base:
            def size(self, extra):
                return 10 + extra
        class Child(Base):
            def __init__(self):
                self.__hidden = 5
            def size(self, extra):
                total = super().size(extra * 2)
                return total + self.__hidden * 3
        def run():
            return Child().size(1)
    """,
    "a list that is shared": """
        def run():
            first = [1]
            second = first
            second += [2]
            second += "ab"
            return first
    """,
    "closures and globals": """
        count = 0
        def run():
            global count
            count += 1
            seen = 1
            def bump(by):
                nonlocal seen
                seen += by
                return seen
            peek = lambda: seen + count
            seen = seen * 5
            count = count + 2
            return seen + bump(by=2), peek()
    """,
    "generators": """
        def numbers(limit):
            step = 1
            lazy = (step * k for k in range(limit))
            step = 10
            if limit > 1:
                yield from lazy
        def run():
            return list(numbers(3)), list(numbers(1))
    """,
    "code that sees its own names": """
        def by_name():
            width = 3 + len("ab")
            return "{width}".format(**locals()), sorted(locals())
        def usage():
            "Usage: tool FILE"
            height = 4
            return f"{height=}"
        def run():
            return by_name(), usage(), usage.__doc__
    """,
    "partial orders": """
        class Rank:
            def __init__(self, level):
                self.level = level
            def __lt__(self, other):
                return self.level < other.level
            def __gt__(self, other):
                return other < self
        def order(one, two):
            if one < two:
                return "below"
            else:
                return "not below"
        def run():
            return order({1}, {2}), order(float("nan"), 1), Rank(2) > Rank(1)
    """,
    "class bodies": """
        import enum
        class Colour(enum.Enum):
            RED = max(len("abc") + 1, 2)
            BLUE = [shade * 2 for shade in (1, 2)][RED - 4]
        def run():
            return [(colour.name, colour.value) for colour in Colour]
    """,
    "shadowed builtins": """
        def run(list=None, all=7):
            found = [k + all for k in range(2)]
            return found, [], any(k > 7 for k in found), list
    """,
    "private hooks and keywords": """
        class Visitor:
            def _visit_int(self, node):
                return _scaled(node, factor=3) + _scaled(**{"amount": 1, "factor": 2})
        def _scaled(amount, *, factor):
            return amount * factor
        def run():
            return getattr(Visitor(), "_visit_" + "int")(2)
    """,
    "names that exist only later": """
        def describe(early):
            return "none yet" if early else LATER.upper() + "!"
        FIRST = describe(True)
        LATER = "later"
        def run():
            return FIRST, describe(False)
    """,
    "globals that the module does not define": """
        def lookup(early):
            return (__name__, "none") if early else (INJECTED, missing_everywhere)
        globals()["INJECTED"] = 1
        def run():
            try:
                return lookup(False)
            except NameError as error:
                return lookup(True), error.name
    """,
    "regular expressions": r"""
        import re
        def run():
            lazy = re.findall(r"(?P<tag><.+?>)[a-c\d_]*x?", "<a>b1x<b>_")
            return lazy, re.findall(r"[" r"a+" r"]+", "a+{1,}"), re.sub(r"\s+", r"\\+", "a  b")
    """,
    "patterns and text beyond ASCII": """
        def run(subject=("größe", 12)):
            label = "é"; other = label * 2
            match subject:
                case ("größe", 12 | 13 as size) if size > 10:
                    return f"{other}→{size:03d}", 'it\\'s "quoted"\\n'
    """,
}


@pytest.mark.parametrize("form", HEAVIEST)
@pytest.mark.parametrize("trap", TRAPS)
def test_code_that_is_easy_to_break_gives_the_same_result(imported, trap, form):
    fixed = {"subject.py": dedent(TRAPS[trap]).encode()}
    with imported(fixed) as module:
        expected = module.run()
    for seed in range(EXAMPLES // 16):
        with imported(disguise({}, fixed, form, seed)) as module:
            assert module.run() == expected
