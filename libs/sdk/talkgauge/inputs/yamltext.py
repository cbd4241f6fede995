"""YAML 1.2 as plain JSON values, with the line of each."""

import re
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from talkgauge import jsontext
from talkgauge.errors import InputError
from talkgauge.limits import MAX_JSON_DEPTH, MAX_SUITE_VALUES

# Only what JSON would call a number is one, so that 007, 1_000 and 2027-01-02 stay as typed.
_INTEGER = re.compile(r"-?(0|[1-9]\d{0,99})")
_DECIMAL = re.compile(r"-?(0|[1-9]\d*)?\.\d+([eE][-+]?\d{1,2})?|-?[1-9]\d*[eE][-+]\d{1,2}")
# Pasted from a word processor, they would become part of a pattern that then never matches.
_CURLY = re.compile("“[^“”]*”|‘[^‘]*’")


class Document:
    """A parsed file. `value` holds dicts, lists, text, numbers, booleans and None."""

    def __init__(self, text: str, name: str) -> None:
        self._name = name
        self._lines: dict[str, int] = {}
        self._count = 0
        self.faults: list[InputError] = []
        """Those that did not stop the reading."""
        try:
            documents = YAML(typ="safe", pure=True).compose_all(text)
            # Tools end a file with `---`, which begins an empty document.
            roots = [root for root in documents if root.value != ""]
        except MarkedYAMLError as error:
            line = error.problem_mark.line + 1
            cause = ", ".join(filter(None, [error.context, error.problem]))
            cause = _unseen(text, line) or cause
            raise InputError(f"{name}:{line}", f"not valid YAML: {cause}") from None
        except YAMLError as error:
            cause = str(error).splitlines()[0]
            raise InputError(name, f"not valid YAML: {cause}") from None
        except RecursionError:
            raise InputError(name, f"nested more than {MAX_JSON_DEPTH} levels deep") from None
        if len(roots) > 1:
            place = f"{name}:{roots[1].start_mark.line + 1}"
            raise InputError(place, "a file holds one suite, but another begins here")
        if not roots:
            raise InputError(name, "the file is empty")
        self.value = self._read(roots[0], "", 0)
        # JSON has numbers that are read as text above, such as 1e5.
        with suppress(ValueError):
            self.value = jsontext.loads(text)

    def place(self, field: str) -> str:
        """`file:line` of a field such as `metrics[2].name`, or of its nearest ancestor."""
        while field and field not in self._lines:
            field = field[: max(field.rfind("."), field.rfind("["), 0)]
        return f"{self._name}:{self._lines.get(field, 1)}"

    def _read(self, node: Node, path: str, depth: int) -> Any:
        self._lines.setdefault(path, node.start_mark.line + 1)
        self._count += 1
        if depth > MAX_JSON_DEPTH:
            raise InputError(self.place(path), f"nested more than {MAX_JSON_DEPTH} levels deep")
        if self._count > MAX_SUITE_VALUES:
            cause = f"holds more than {MAX_SUITE_VALUES:,} values once aliases are expanded"
            raise InputError(self._name, cause)
        if isinstance(node, SequenceNode):
            return [self._read(x, f"{path}[{i}]", depth + 1) for i, x in enumerate(node.value)]
        if isinstance(node, MappingNode):
            return self._mapping(node, path, depth)
        if not node.style and _CURLY.fullmatch(node.value):  # type: ignore[attr-defined]
            cause = "curly quotes do not quote: type straight ones"
            self.faults.append(InputError(self.place(path), cause))
        return _scalar(node)

    def _mapping(self, node: MappingNode, path: str, depth: int) -> Any:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, item in node.value:
            here = f"{self._name}:{key.start_mark.line + 1}"
            if not isinstance(key.value, str):
                self.faults.append(
                    InputError(here, "a value that begins with {{ must be in quotes")
                )
                return "unquoted"
            if str(key.tag).endswith(":merge"):
                for source in item.value if isinstance(item, SequenceNode) else [item]:
                    if not isinstance(base := self._read(source, path, depth + 1), dict):
                        raise InputError(here, "<< can only merge keys and values")
                    merged = base | merged
            elif key.value in own:
                self.faults.append(InputError(here, f"the key '{key.value}' is given twice"))
            else:
                place = f"{path}.{key.value}" if path else key.value
                self._lines[place] = key.start_mark.line + 1
                own[_paired(key.value)] = self._read(item, place, depth + 1)
        return merged | own


def _unseen(whole: str, line: int) -> str:
    """A cause that does not show in an editor, on the line of a fault or the one before it."""
    for text in whole.split("\n")[max(line - 2, 0) : line]:
        if re.match(r" *\t", text):
            return "indent with spaces, not tabs"
        if re.search(r"(^ *|[:-])\xa0", text):
            return "there is a no-break space here or on the line above: type a plain one"
    return ""


def _paired(text: str) -> str:
    """An emoji may be escaped as two surrogates, which the parser leaves apart."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _scalar(node: Node) -> Any:
    text = _paired(node.value)
    kind = str(node.tag).rpartition(":")[2]
    if kind == "null":
        return None
    if kind == "bool" and text.lower() in ("true", "false"):
        return text.lower() == "true"
    if kind == "int" and _INTEGER.fullmatch(text):
        return int(text)
    if kind == "float" and _DECIMAL.fullmatch(text):
        return float(text)
    return text
