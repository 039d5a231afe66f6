"""Rename the locals that a fix introduces."""

import re
from collections.abc import Iterator, Set
from random import Random

from tree_sitter import Node

from leakgym.bait.marks import prose
from leakgym.bait.marks.draft import UNUSUAL, USUAL, Draft, Edit
from leakgym.core.grammars import parse
from leakgym.core.signs import Sign
from leakgym.core.terms import overlaps

# The parent and field under which an identifier declares a variable.
_DECLARATIONS = {
    ("assignment", "left"),
    ("for_statement", "left"),
    ("as_pattern", "alias"),
    ("variable_declarator", "name"),
    ("for_in_statement", "left"),
    ("enhanced_for_statement", "name"),
    ("short_var_declaration", "left"),
    ("var_spec", "name"),
    ("let_declaration", "pattern"),
    ("for_expression", "pattern"),
    ("init_declarator", "declarator"),
    ("declaration", "declarator"),
}
_TARGET_LISTS = frozenset(
    {"pattern_list", "tuple_pattern", "as_pattern_target", "expression_list", "pointer_declarator"}
)
_FUNCTIONS = frozenset(
    {"function_definition", "function_declaration", "method_declaration", "method_definition", "function_item"}
    | {"arrow_function", "function_expression", "func_literal", "constructor_declaration"}
)
_SCOPES = frozenset(
    {"block", "statement_block", "compound_statement", "constructor_body", "for_statement", "for_in_statement"}
    | {"enhanced_for_statement", "for_expression", "if_statement", "expression_case", "default_case"}
)
_MEMBERS = {
    ("attribute", "attribute"),
    ("keyword_argument", "name"),
    ("field_access", "field"),
    ("method_invocation", "name"),
}
# Under these a name is more than a variable: a key, a parameter, an import, a field or part of a macro.
_ENTANGLED = re.compile(
    r"shorthand|parameter|global|nonlocal|import|dotted_name|keyed_element|literal_element|_definition$"
)
_REFLECTION = re.compile(rb"\b(locals|vars|eval|exec|globals)\(|\bclass\b \w|\bextern\b")


def name_edits(draft: Draft, rng: Random, taken: Set[str]) -> Iterator[Edit]:
    """A new name for each variable that lives wholly in added lines."""
    if not draft.language or (draft.language == "python" and not draft.is_python):
        return
    root = parse(draft.source, draft.language).root_node
    seen = set()
    for node in _identifiers(root, draft):
        name = _text(node)
        if name in taken or name.startswith("__") or not re.fullmatch(r"_?[A-Za-z]\w*", name, re.ASCII):
            continue
        function = _enclosing(node, _FUNCTIONS)
        uses = _local_uses(node, function, draft) if function and _declares(node) else []
        if uses and uses[0].start_byte not in seen and all(draft.is_added(*use.byte_range) for use in uses):
            seen.add(uses[0].start_byte)
            new = prose.variant_of(name, rng, camel_case=draft.language not in ("python", "rust", "c"))
            if new.encode() not in draft.source:
                splices = tuple((use.start_byte, use.end_byte, new.encode()) for use in uses)
                look = USUAL if prose.takes_a_qualifier(name) else UNUSUAL
                yield Edit("name", Sign("name", new), prose.NAME_ODDS, splices, look)


def _local_uses(declared: Node, function: Node, draft: Draft) -> list[Node]:
    if _REFLECTION.search(function.text or b""):
        return []
    uses = _uses(_text(declared), function, draft)
    scope = function.child_by_field_name("body") if draft.is_python else _enclosing(declared, _SCOPES)
    if scope is None or not all(scope.start_byte <= use.start_byte < scope.end_byte for use in uses):
        return []
    if draft.is_python:
        return uses
    # With block scope, a use before the declaration or in its initialiser means some other variable.
    declaration = _place_of(declared)[0]
    value = declaration and (declaration.child_by_field_name("value") or declaration.child_by_field_name("right"))
    is_shadowing = value and any(value.start_byte <= use.start_byte < value.end_byte for use in uses)
    return uses if uses[:1] == [declared] and not is_shadowing else []


def _uses(name: str, scope: Node, draft: Draft) -> list[Node]:
    """Every use of a variable, or none if one of them cannot be renamed safely."""
    uses = []
    for hit in re.compile(rb"(?<![\w$])%s(?![\w$])" % name.encode()).finditer(draft.source, *scope.byte_range):
        node = scope.descendant_for_byte_range(*hit.span())
        if node is None or node.parent is None:
            return []
        if node.type != "identifier":
            # Format strings and macros can reach a variable from inside their text.
            is_formatted = draft.source[hit.start() - 1 : hit.start()] == b"{"
            if is_formatted or "shorthand" in node.type or node.type == "preproc_arg":
                return []
        elif (node.parent.type, _field_of(node)) not in _MEMBERS and node.byte_range == hit.span():
            if _is_entangled(node, node.parent):
                return []
            uses.append(node)
    return uses


def _is_entangled(node: Node, parent: Node) -> bool:
    if parent.type == "token_tree":
        # A macro's arguments are bare tokens, among which a field looks just like a variable.
        before, after = (sibling.type if sibling else "" for sibling in (node.prev_sibling, node.next_sibling))
        return before in (".", "::") or after in (":", "=", "::") or parent.children[0].type == "{"
    field = _enclosing(node, {"interpolation"})
    is_printed = field is not None and any(part.type == "=" for part in field.children)
    return is_printed or _ENTANGLED.search(parent.type) is not None


def _identifiers(root: Node, draft: Draft) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        if node.type == "identifier":
            yield node
        pending += [child for child in reversed(node.children) if overlaps(draft.hunks, *child.byte_range)]


def _declares(node: Node) -> bool:
    parent, field = _place_of(node)
    if parent is None or (parent.type == "for_in_statement" and parent.child_by_field_name("kind") is None):
        return False
    is_field = parent.parent is not None and parent.parent.type == "field_declaration"
    return (parent.type, field) in _DECLARATIONS and not is_field


def _place_of(node: Node) -> tuple[Node | None, str | None]:
    while node.parent is not None and node.parent.type in _TARGET_LISTS:
        node = node.parent
    return node.parent, _field_of(node)


def _field_of(node: Node) -> str | None:
    parent = node.parent
    return parent.field_name_for_child(parent.children.index(node)) if parent else None


def _enclosing(node: Node, kinds: Set[str]) -> Node | None:
    outer = node.parent
    while outer is not None and outer.type not in kinds:
        outer = outer.parent
    return outer


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
