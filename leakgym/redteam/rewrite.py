"""Reword the fix's statements and expressions by seeded choices among the rules."""

import ast
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from leakgym.redteam.names import NameSupply
from leakgym.redteam.patterns import build
from leakgym.redteam.rules import EXPRESSION_RULES, STATEMENT_RULES, Rewriting, Rule, RuleInput
from leakgym.redteam.source import FixedFile, TextEdit
from leakgym.redteam.syntax import is_printable, is_value, operands, printed, substituted
from leakgym.redteam.temporaries import inline_variable, introduce_variable, unroll_comprehension


def rewrite(file: FixedFile, names: NameSupply, rng: random.Random, rate: float) -> FixedFile:
    """`rate` is the probability that a rule is applied where one fits."""
    rewriter = _Rewriter(names, rng, rate)
    file = rewriter.statements(file, (*STATEMENT_RULES, inline_variable, unroll_comprehension))
    file = file.edited(rewriter.expressions(file))
    # Temporaries come last and less often, because they would hide a statement's shape from the other rules.
    rewriter.rate /= 2
    file = rewriter.statements(file, [introduce_variable])
    return file.edited(rewriter.conditions(file))


@dataclass
class _Rewriter:
    names: NameSupply
    rng: random.Random
    rate: float
    has_started: bool = False

    def statements(self, file: FixedFile, rules: Sequence[Rule]) -> FixedFile:
        # The innermost blocks go first, so that each statement meets the rules once and no rule undoes another.
        for depth in sorted({depth for depth, _ in file.touched_blocks}, reverse=True):
            edits = []
            blocks = (statements for level, statements in file.touched_blocks if level == depth)
            for run in (run for statements in blocks for run in file.added_runs(statements)):
                while run:
                    new, count = self._apply(rules, RuleInput(run, run[0], file.scopes, self.names))
                    if new:
                        edits.append(file.replacing(run[:count], printed(new)))
                    run = run[count:]
            file = file.edited(edits)
        return file

    def expressions(self, file: FixedFile) -> Iterator[TextEdit]:
        for node in file.added_expressions(file.tree):
            if (new := self._expression(file, node)) is not node:
                yield file.replacing_expression(node, new)

    def conditions(self, file: FixedFile) -> Iterator[TextEdit]:
        """Name the new condition of an `if` whose body is old, since no rule for statements can reach it."""
        for statement in (statement for _, statements in file.touched_blocks for statement in statements):
            if isinstance(statement, ast.If) and statement.lineno in file.added and not file.is_added(statement):
                can_move = file.is_added(statement.test) and file.stands_alone(statement) and is_printable(statement)
                if can_move and file.scopes.allows_new_variables(statement) and self._takes_chance():
                    name = ast.Name(self.names.variable())
                    yield file.preceding(statement, printed(build("V = A", V=name, A=statement.test)))
                    yield file.replacing_expression(statement.test, name)

    def _expression(self, file: FixedFile, node: ast.AST) -> ast.AST:
        """Return an equal expression, or `node` itself if no rule was applied. The file's tree is not changed."""
        changed = {child: new for child in operands(node) if (new := self._expression(file, child)) is not child}
        result = substituted(node, changed) if changed else node
        if isinstance(node, ast.expr) and is_value(node):
            match self._apply(EXPRESSION_RULES, RuleInput([result], node, file.scopes, self.names)):
                case [ast.Expr(value)], _:
                    return value
        return result

    def _apply(self, rules: Sequence[Rule], at: RuleInput) -> Rewriting:
        options = [option for rule in rules for option in rule(at)]
        return self.rng.choice(options) if options and self._takes_chance() else ([], 1)

    def _takes_chance(self) -> bool:
        """The first chance is always taken, so that even a tiny fix changes."""
        is_first, self.has_started = not self.has_started, True
        return is_first or self.rng.random() < self.rate
