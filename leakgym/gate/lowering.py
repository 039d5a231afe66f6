"""Lower tree-sitter's trees, in any of the grammars, to terms."""

import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import TYPE_CHECKING

from leakgym.core.grammars import parse
from leakgym.gate import terms
from leakgym.gate.chunks import chunks, cut_long_lines
from leakgym.gate.fragments import Rows, complete
from leakgym.gate.literals import number_value, string_value
from leakgym.gate.source import DiffSide
from leakgym.gate.terms import NOTHING, Term, TermKind

if TYPE_CHECKING:
    from tree_sitter import Node

_DEEPEST = 40
"""A deeper subtree becomes a statement of its own, which bounds recursion and hides nothing."""


def lower(source: DiffSide) -> list[Term]:
    """The statements of `source`, without the functions that hold no changed line."""
    changed, language = sorted(source.changed), source.language
    statements: list[Term] = []
    for fragment in source.fragments() if changed else ():
        rows, literals = cut_long_lines(fragment)
        for chunk in chunks(rows, source.changed):
            whole = source.whole and len(chunk) == len(rows)
            code = chunk if whole else complete(chunk, language, source.changed)
            statements += _Lowering(code, language, changed).statements()
        statements += [Term(TermKind.TEXT, string_value(literal), (), line, line) for line, literal in literals]
    return statements


class _Lowering:
    def __init__(self, rows: Rows, language: str, changed: list[int]) -> None:
        encoded = [text.encode(errors="replace") + b"\n" for _, text in rows]
        self.code = b"".join(encoded)
        self.ends = list(accumulate(map(len, encoded)))
        self.numbers = [number for number, _ in rows] + [0]
        self.language = language
        self.changed = changed
        self.depth = 0
        self.pending = [parse(self.code, language).root_node]

    def statements(self) -> Iterator[Term]:
        while self.pending:
            yield self.term(self.pending.pop())

    def term(self, node: "Node | None") -> Term:
        if node is None:
            return NOTHING
        if self.depth > _DEEPEST and node.child_count:
            self.pending.append(node)
            return NOTHING
        self.depth += 1
        term = _RULES.get(node.type, _Lowering.group)(self, node)
        self.depth -= 1
        return term

    def line(self, node: "Node") -> int:
        return self.numbers[bisect_right(self.ends, node.start_byte)]

    def last_line(self, node: "Node") -> int:
        row = bisect_left(self.ends, node.end_byte)
        return max(self.numbers[max(row - 2, 0) : row + 1])

    def spelling(self, node: "Node") -> str:
        return self.code[node.start_byte : node.end_byte].decode(errors="replace")

    def parts(self, node: "Node") -> list[Term]:
        return [term for child in node.named_children if (term := self.term(child)) is not NOTHING]

    def field(self, node: "Node", *names: str) -> Term:
        return self.term(next(filter(None, map(node.child_by_field_name, names)), None))

    def operator(self, node: "Node") -> str:
        return next((child.type for child in node.children if not child.is_named), "")

    def skip(self, node: "Node") -> Term:
        return NOTHING

    def group(self, node: "Node") -> Term:
        parts = self.parts(node)
        if len(parts) == 1:
            return parts[0]
        return Term(TermKind.GROUP, "", parts, self.line(node)) if parts else NOTHING

    def collection(self, node: "Node") -> Term:
        return Term(TermKind.GROUP, "collection", self.parts(node), self.line(node))

    def block(self, node: "Node") -> Term:
        parts = self.parts(node)
        if self.language == "rust":  # A block's value is its last expression.
            return Term(TermKind.GROUP, "", [Term(TermKind.BLOCK, "", parts[:-1], 0), *parts[-1:]], 0)
        return Term(TermKind.BLOCK, "", parts, 0)

    def statement(self, node: "Node") -> Term:
        term = self.group(node)
        return NOTHING if term.kind is TermKind.TEXT and not term.parts else term

    def name(self, node: "Node") -> Term:
        return Term(TermKind.NAME, unicodedata.normalize("NFKC", self.spelling(node)), (), self.line(node))

    def constant(self, node: "Node") -> Term:
        return Term(TermKind.CONSTANT, {"true": "True", "false": "False"}.get(node.type, "None"), (), self.line(node))

    def number(self, node: "Node") -> Term:
        return Term(TermKind.CONSTANT, number_value(self.spelling(node)), (), self.line(node))

    def text(self, node: "Node") -> Term:
        pieces, values, start = [], [], node.start_byte
        for child in node.named_children:
            if child.type in ("interpolation", "template_substitution") and child.named_children:
                pieces.append(self.code[start : child.start_byte])
                values.append(self.term(child.named_children[0]))
                start = child.end_byte
        spelling = b"{}".join([*pieces, self.code[start : node.end_byte]]).decode(errors="replace")
        return Term(TermKind.TEXT, string_value(spelling), values, self.line(node), self.last_line(node))

    def texts(self, node: "Node") -> Term:
        return terms.concatenation(self.parts(node) or [NOTHING])

    def member(self, node: "Node") -> Term:
        *owner, member = self.parts(node) or [NOTHING]
        return Term(TermKind.MEMBER, member.label, owner[:1], member.line) if owner else member

    def keyword(self, node: "Node") -> Term:
        key, *values = self.parts(node) or [NOTHING]
        if key.kind is TermKind.NAME and (node.type != "pair" or self.language != "python"):
            return Term(TermKind.KEYWORD, key.label, values, key.line)
        return Term(TermKind.KEYWORD, "", [key, *values], key.line)

    def call(self, node: "Node") -> Term:
        callee = self.field(node, "function", "constructor", "macro", "name", "type")
        if owner := node.child_by_field_name("object"):
            callee = Term(TermKind.MEMBER, callee.label, [self.term(owner)], callee.line)
        listed = node.child_by_field_name("arguments") or node.named_children[-1]
        arguments = [self.term(listed)] if listed.type == "generator_expression" else self.parts(listed)
        return terms.call(callee, arguments, self.line(node))

    def operation(self, node: "Node") -> Term:
        return terms.operation(self.operator(node), self.parts(node), self.line(node))

    def comparison(self, node: "Node") -> Term:
        operands, operators = self.parts(node), [child.type for child in node.children if not child.is_named]
        links = [terms.operation(sign, operands[at : at + 2], self.line(node)) for at, sign in enumerate(operators)]
        return links[0] if len(links) == 1 else terms.operation("and", links, self.line(node))

    def action(self, node: "Node") -> Term:
        return Term(TermKind.OPERATION, _ACTIONS[node.type], self.parts(node), self.line(node))

    def handler(self, node: "Node") -> Term:
        *caught, body = self.parts(node) or [NOTHING]
        return Term(
            TermKind.BRANCH, "", [Term(TermKind.OPERATION, "except", caught, self.line(node)), body], self.line(node)
        )

    def assign(self, node: "Node") -> Term:
        target = self.field(node, "left", "name", "pattern", "declarator")
        value = self.field(node, "right", "value")
        operator = self.operator(node)
        if operator.endswith("=") and operator not in ("=", ":="):
            value = terms.operation(operator[:-1], [target, value], self.line(node))
        return Term(TermKind.ASSIGN, "", [target, value], self.line(node))

    def increment(self, node: "Node") -> Term:
        target, line = self.group(node), self.line(node)
        step = terms.operation(self.operator(node)[:1], [target, Term(TermKind.CONSTANT, "1", (), line)], line)
        return Term(TermKind.ASSIGN, "", [target, step], line)

    def alias(self, node: "Node") -> Term:
        *value, target = self.parts(node) or [NOTHING]
        return Term(TermKind.ASSIGN, "", [target, *value], self.line(node)) if len(value) == 1 else target

    def imported(self, node: "Node") -> Term:
        """Only the imported names count, because the author does not choose the path to them."""
        return Term(
            TermKind.BLOCK, "", [self.term(name) for name in node.children_by_field_name("name")], self.line(node)
        )

    def loop(self, node: "Node") -> Term:
        """A loop only binds its variable, so that loops, comprehensions and `map` look alike."""
        if not any(map(node.child_by_field_name, ("right", "value"))):
            return self.block(node)
        parts = [self.assign(node), self.field(node, "body"), self.field(node, "alternative")]
        return Term(TermKind.BLOCK, "", parts, self.line(node))

    def comprehension(self, node: "Node") -> Term:
        element, *clauses = self.parts(node) or [NOTHING]
        conditions = [clause for clause in clauses if clause.kind is not TermKind.BLOCK]
        kept = Term(TermKind.BRANCH, "", [Term(TermKind.GROUP, "", conditions, 0), element], self.line(node))
        return Term(TermKind.GROUP, "", [*(clause for clause in clauses if clause.kind is TermKind.BLOCK), kept], 0)

    def branch(self, node: "Node") -> Term:
        parts = self.parts(node) or [NOTHING]
        if self.language == "python" and node.type == "conditional_expression":
            parts[:2] = parts[1::-1]
        elif node.child_by_field_name("initializer"):
            parts[:2] = [Term(TermKind.GROUP, "", parts[:2], 0)]
        return Term(TermKind.BRANCH, "", parts, self.line(node))

    def case(self, node: "Node") -> Term:
        pattern, *body = self.parts(node) or [NOTHING]
        return Term(TermKind.BRANCH, "", [terms.operation("==", [pattern], self.line(node)), *body], self.line(node))

    def leave(self, node: "Node") -> Term:
        return Term(TermKind.RETURN, self.operator(node), self.parts(node), self.line(node))

    def function(self, node: "Node") -> Term:
        first, last = self.line(node), self.last_line(node)
        if bisect_left(self.changed, first) == bisect_right(self.changed, last):
            return NOTHING
        head = node
        while not head.child_by_field_name("parameters") and (inner := head.child_by_field_name("declarator")):
            head = inner
        listed = head.child_by_field_name("parameters")
        parameters = (
            self.parts(listed) if listed and listed.child_count else [self.field(head, "parameter", "parameters")]
        )
        body = self.field(node, "body")
        if body.kind is not TermKind.BLOCK:
            body = Term(TermKind.RETURN, "", [body], first)
        name = self.field(head, "name", "declarator").label
        return Term(TermKind.FUNCTION, name, [Term(TermKind.GROUP, "", parameters, first), body], first, last)

    def parameter(self, node: "Node") -> Term:
        names = [self.term(name) for name in node.children_by_field_name("name")]
        return Term(TermKind.GROUP, "", names, 0) if len(names) > 1 else self.assign(node)


_ACTIONS = {
    **dict.fromkeys(["subscript", "subscript_expression", "index_expression", "array_access"], terms.INDEX),
    **dict.fromkeys(["slice", "slice_expression", "range_expression"], terms.SLICE),
    **dict.fromkeys(["raise_statement", "throw_statement"], "raise"),
    "assert_statement": "assert",
    "delete_statement": "del",
    "with_clause": "with",
    "defer_statement": "defer",
    "instanceof_expression": "isinstance",
}
_NODE_TYPES: dict[Callable[[_Lowering, "Node"], Term], str] = {
    _Lowering.skip: "comment line_comment block_comment type type_annotation type_arguments type_parameters "
    "global_statement nonlocal_statement line_continuation optional_chain modifiers",
    _Lowering.name: "identifier property_identifier field_identifier type_identifier package_identifier this self "
    "shorthand_property_identifier shorthand_property_identifier_pattern private_property_identifier",
    _Lowering.constant: "true false none null nil null_literal undefined",
    _Lowering.number: "integer float number int_literal float_literal integer_literal number_literal "
    "decimal_integer_literal hex_integer_literal binary_integer_literal decimal_floating_point_literal",
    _Lowering.text: "string template_string regex_pattern string_literal raw_string_literal char_literal "
    "interpreted_string_literal rune_literal character_literal preproc_arg",
    _Lowering.texts: "concatenated_string",
    _Lowering.collection: "list tuple set array expression_list pattern_list tuple_pattern tuple_expression "
    "array_expression array_initializer initializer_list literal_value",
    _Lowering.block: "module program source_file translation_unit block statement_block compound_statement "
    "statement_list class_body class_definition try_statement with_statement ERROR",
    _Lowering.statement: "expression_statement",
    _Lowering.member: "attribute member_expression selector_expression field_expression field_access dotted_name "
    "scoped_identifier",
    _Lowering.keyword: "keyword_argument pair keyed_element field_initializer",
    _Lowering.call: "call call_expression new_expression method_invocation object_creation_expression macro_invocation",
    _Lowering.operation: "binary_operator boolean_operator not_operator unary_operator binary_expression "
    "unary_expression",
    _Lowering.comparison: "comparison_operator",
    _Lowering.action: " ".join(_ACTIONS),
    _Lowering.handler: "except_clause catch_clause",
    _Lowering.assign: "assignment augmented_assignment named_expression variable_declarator assignment_expression "
    "augmented_assignment_expression short_var_declaration assignment_statement var_spec const_spec range_clause "
    "let_declaration let_condition const_item compound_assignment_expr init_declarator assignment_pattern preproc_def",
    _Lowering.increment: "update_expression inc_statement dec_statement",
    _Lowering.alias: "as_pattern aliased_import",
    _Lowering.imported: "import_from_statement",
    _Lowering.loop: "for_statement for_in_clause for_in_statement for_expression enhanced_for_statement",
    _Lowering.comprehension: "list_comprehension set_comprehension dictionary_comprehension generator_expression",
    _Lowering.branch: "if_statement elif_clause while_statement conditional_expression ternary_expression "
    "if_expression while_expression",
    _Lowering.case: "case_clause switch_case expression_case match_arm case_statement switch_label",
    _Lowering.leave: "return_statement return_expression yield continue_statement break_statement",
    _Lowering.function: "function_definition lambda function_declaration function_expression arrow_function "
    "method_definition method_declaration func_literal function_item closure_expression lambda_expression",
    _Lowering.parameter: "default_parameter typed_default_parameter required_parameter optional_parameter "
    "parameter_declaration parameter formal_parameter",
}
_RULES = {node_type: rule for rule, node_types in _NODE_TYPES.items() for node_type in node_types.split()}
