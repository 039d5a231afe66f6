"""Which variable each name refers to, and where a variable is sure to have a value."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from leakgym.redteam.syntax import Comprehension, Function, blocks_of, reads_frame

_TARGET_PARTS = ast.Name | ast.Tuple | ast.List | ast.Starred | ast.withitem | ast.alias | ast.arg | ast.arguments


@dataclass(frozen=True)
class Mention:
    """One appearance of a name, and the scope whose code it is."""

    name: str
    node: ast.AST
    scope: ast.AST
    binds: bool


class Scopes:
    """The variables of one module. A variable is a pair of the scope that owns it and its name."""

    def __init__(self, module: ast.Module) -> None:
        self.module = module
        self.parent: dict[ast.AST, ast.AST] = {}
        self.scope: dict[ast.AST, ast.AST] = {}
        self.variables: dict[tuple[ast.AST, str], list[Mention]] = defaultdict(list)
        self._declared: dict[tuple[ast.AST, str], ast.AST] = {}
        mentions = list(self._collect())
        self._bound = {(mention.scope, mention.name) for mention in mentions if mention.binds}
        for mention in mentions:
            self.variables[self._owner(mention.scope, mention.name), mention.name].append(mention)

    def variable(self, node: ast.Name) -> tuple[ast.AST, str]:
        return self._owner(self.scope[node], node.id), node.id

    def mentions(self, node: ast.Name) -> list[Mention]:
        return self.variables[self.variable(node)]

    def is_declared(self, node: ast.Name) -> bool:
        """Whether a `global` or `nonlocal` statement names the variable, so that a call may change it."""
        return any(isinstance(mention.node, ast.Global | ast.Nonlocal) for mention in self.mentions(node))

    def global_bindings(self, name: str) -> int:
        return sum(mention.binds for mention in self.variables.get((self.module, name), ()))

    def is_builtin(self, name: str, at: ast.AST) -> bool:
        return self._owner(self.scope[at], name) is self.module and not self.global_bindings(name)

    def allows_new_variables(self, at: ast.AST) -> bool:
        """In a class or a module a new variable would be visible, for example as a member of an enum."""
        return isinstance(self.scope[at], Function) and not reads_frame(self.scope[at])

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node is not self.module:
            node = self.parent[node]
            yield node

    def surely_bound(self, name: ast.Name, at: ast.AST) -> bool:
        """Whether the variable has a value whenever `at` is reached. In doubt, the answer is no."""
        bindings = [mention.node for mention in self.mentions(name) if mention.binds]
        if any(isinstance(getattr(node, "ctx", None), ast.Del) for node in bindings):
            return False
        # `except ... as name` deletes the name as it ends, whatever else has bound it.
        bindings = [node for node in bindings if isinstance(node, ast.ExceptHandler)] or bindings
        around = {at, *self.ancestors(at)}
        return any(around.intersection(self._statements_after(binding)) for binding in bindings)

    def _statements_after(self, binding: ast.AST) -> list[ast.stmt]:
        """The statements that can only run after this binding has been made."""
        holder = next(node for node in (binding, *self.ancestors(binding)) if not isinstance(node, _TARGET_PARTS))
        match holder:
            case ast.FunctionDef() | ast.AsyncFunctionDef() if isinstance(binding, ast.arg):
                return holder.body
            case ast.For() | ast.AsyncFor() | ast.With() | ast.AsyncWith() | ast.ExceptHandler():
                return holder.body
            case ast.Assign() | ast.AnnAssign(value=ast.expr()) | ast.Import() | ast.ImportFrom() | ast.FunctionDef():
                block = next(block for block in blocks_of(self.parent[holder]) if holder in block)
                return block[block.index(holder) + 1 :]
        return []

    def _collect(self) -> Iterator[Mention]:
        pending: list[tuple[ast.AST, ast.AST]] = [(self.module, self.module)]
        while pending:
            node, inherited = pending.pop()
            scope = self.scope.setdefault(node, inherited)
            if isinstance(node, ast.Name):
                yield Mention(node.id, node, scope, not isinstance(node.ctx, ast.Load))
                continue
            if isinstance(node, ast.Global | ast.Nonlocal):
                for name in node.names:
                    self._declared[scope, name] = node
                    yield Mention(name, node, scope, False)
            elif name := _name_bound_by(node):
                yield Mention(name, node, scope, True)
            if isinstance(node, ast.NamedExpr):
                outer = scope
                while isinstance(outer, Comprehension):
                    outer = self.scope[outer]
                self.scope[node.target] = outer
            elif isinstance(node, Function | ast.Lambda | ast.ClassDef | Comprehension):
                self.scope.update(dict.fromkeys(_evaluated_outside(node), scope))
                scope = node
            for child in ast.iter_child_nodes(node):
                self.parent[child] = node
                pending.append((child, scope))

    def _owner(self, scope: ast.AST, name: str) -> ast.AST:
        start = scope
        while scope is not self.module:
            if scope is start or not isinstance(scope, ast.ClassDef):
                declared = self._declared.get((scope, name))
                if isinstance(declared, ast.Global):
                    break
                if declared is None and (scope, name) in self._bound:
                    return scope
            scope = self.scope[scope]
        return self.module


def _evaluated_outside(node: Function | ast.Lambda | ast.ClassDef | Comprehension) -> list[ast.AST]:
    """The parts of a scope's syntax that run in the scope around it."""
    if isinstance(node, Comprehension):
        return [node.generators[0].iter]
    if isinstance(node, ast.ClassDef):
        return [*node.decorator_list, *node.bases, *node.keywords]
    parts = [part.annotation if isinstance(part, ast.arg) else part for part in ast.iter_child_nodes(node.args)]
    if isinstance(node, Function):
        parts += [*node.decorator_list, node.returns]
    return [part for part in parts if part is not None]


def _name_bound_by(node: ast.AST) -> str:
    if isinstance(node, ast.arg):
        return node.arg
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    return getattr(node, "name", None) or getattr(node, "rest", None) or ""
