"""Rewrites a query so that comparing text gives the obvious answer.

A JSON string keeps its quotes, so `value LIKE 'gold%'` would never hold. And speech is stored with
plain quotes and hyphens, so a pattern typed with curly ones would never match.
"""

import re
from unicodedata import normalize

from talkgauge_common.conversation.text import TYPOGRAPHY, plain_typography
from talkgauge_sql.engine.database import AS_TEXT
from talkgauge_sql.engine.probes import Probes
from talkgauge_sql.engine.syntax import Node, arguments, children, function_name, walk
from talkgauge_sql.tables import TABLES

_MATCHES = re.compile(
    r"!?~~[~*]?|\^@|(not_)?i?like_escape|regexp_(matches|full_match|extract|extract_all)"
    "|contains|starts_with|ends_with|prefix|suffix|strpos|instr|position"
)
_TAKES_TEXT = re.compile(
    r"\|\||lower|upper|lcase|ucase|[lr]?trim|left|right|substr|substring|replace|regexp_replace"
    "|concat|concat_ws|split|split_part|str(ing)?_split(_regex)?|strip_accents|strptime"
    "|try_strptime|length|char_length|strlen|len|levenshtein|jaro(_winkler)?_similarity"
)
_GIVES_TEXT = re.compile(r"->>|json_extract_(string|path_text)|lower|upper|[lr]?trim|\|\||concat")
_GIVES_JSON = re.compile("json_extract(_path)?")
_PASSES_ON = re.compile("min|max|first|last|any_value|lag|lead|nullif|if|arg_?(min|max)")
_COLUMNS = [column for table in TABLES.values() for column in table.columns]
_JSON_COLUMNS = {column.name for column in _COLUMNS if column.type == "JSON"}
_TEXT_COLUMNS = {column.name for column in _COLUMNS if column.type == "VARCHAR"}


def rewrite(tree: Node, probes: Probes, *, reads_speech: bool) -> bool:
    """Returns whether anything changed."""
    nodes = [node for node, _, _ in walk(tree)]
    # Of the JSON columns, only `value` is ever a string. An alias may stand for it.
    names = {"value"}
    for node in reversed(nodes):
        if "class" in node and "alias" in node and _may_be_json(node, names):
            names.add(node["alias"].lower())
    changed, pending = False, [tree]
    while pending:
        node = pending.pop()
        operands, is_test = _text_operands(node)
        texts = [text for operand in operands if (text := _literal(operand))]
        # A query that looks for the quotes knows of them.
        if any('"' in text for text in texts):
            continue
        pending += children(node)
        folds = is_test and reads_speech and any(_folded(text) != text for text in texts)
        folds = folds and "raw_content" not in str(operands).lower()
        for operand in operands:
            if (text := _literal(operand)) is not None:
                operand["literal"]["text"] = _folded(text) if folds else text
                continue
            if _may_be_json(inner := _uncast(operand), names):
                _wrap(inner, f"{AS_TEXT}(0)", probes)
                changed = True
            if folds:
                odd, plain = "".join(TYPOGRAPHY), "".join(TYPOGRAPHY.values()).replace("'", "''")
                _wrap(operand, f"translate(0, '{odd}', '{plain}')", probes)
                changed = True
    return changed


def _text_operands(node: Node) -> tuple[list[Node], bool]:
    """What the node takes as text, and whether it looks for one text in another."""
    name = function_name(node)
    if name == AS_TEXT or node.get("class") == "WINDOW":
        return [], False
    if _MATCHES.fullmatch(name) or _TAKES_TEXT.fullmatch(name):
        return arguments(node), bool(_MATCHES.fullmatch(name))
    match node:
        case {"class": "COMPARISON", "left": left, "right": right}:
            compared = [left, right]
        case {"class": "BETWEEN"}:
            compared = [node["input"], node["lower"], node["upper"]]
        case {"type": "COMPARE_IN" | "COMPARE_NOT_IN", "children": compared}:
            pass
        case _:
            return [], False
    return compared if any(map(_is_text, compared)) else [], True


def _is_text(node: Node) -> bool:
    name = node.get("column_names", [""])[-1].lower()
    gives_text = _GIVES_TEXT.fullmatch(function_name(node))
    return _literal(node) is not None or name in _TEXT_COLUMNS or bool(gives_text)


def _may_be_json(node: Node, names: set[str]) -> bool:
    name = function_name(node)
    match node:
        case {"class": "COLUMN_REF", "column_names": [*path, last]}:
            return last.lower() in names or any(part.lower() in _JSON_COLUMNS for part in path)
        case {"class": "LAMBDA"}:
            # This is how `arguments -> 'city'` is parsed.
            return True
        case {"class": "SUBQUERY", "subquery": {"node": {"select_list": [only]}}}:
            return node["subquery_type"] == "SCALAR" and _may_be_json(only, names)
        case {"type": "OPERATOR_COALESCE", "children": [first, *_]}:
            return _may_be_json(first, names)
    if _PASSES_ON.fullmatch(name) and (given := arguments(node)[name == "if" :]):
        return _may_be_json(given[0], names)
    return bool(_GIVES_JSON.fullmatch(name))


def _uncast(node: Node) -> Node:
    """A cast to text keeps a JSON string's quotes too."""
    kind = node.get("type_expr", {}).get("type_name", "").upper()
    return node["child"] if kind in ("TEXT", "VARCHAR", "STRING") else node


def _literal(node: Node) -> str | None:
    literal = node.get("literal", {})
    return str(literal.get("text", "")) if literal.get("kind") == "STRING" else None


def _folded(text: str) -> str:
    return plain_typography(normalize("NFC", text))


def _wrap(node: Node, call: str, probes: Probes) -> None:
    """Make the node the first argument of the call, in place."""
    outer = probes.expression(call)
    outer["arguments"][0]["expression"] = dict(node)
    node.clear()
    node |= outer
