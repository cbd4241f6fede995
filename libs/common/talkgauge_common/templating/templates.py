"""`{{variables}}` in a metric's definition. What they expand to is never expanded again."""

from collections.abc import Callable, Mapping
from typing import Any

from talkgauge_common.outcomes import Invalid
from talkgauge_common.templating.paths import Path, as_text, placeholder


class Template:
    """Text with placeholders. `field` names it if it is Invalid."""

    def __init__(self, text: str, field: str) -> None:
        self.parts: list[str | Path] = []
        at = 0
        while (start := text.find("{{", at)) >= 0:
            while text.startswith("{{{", start):
                start += 1
            try:
                variable, end = placeholder(text, start)
            except ValueError as error:
                raise Invalid(field, str(error)) from None
            self.parts += [text[at:start], variable] if start > at else [variable]
            at = end
        if text[at:]:
            self.parts.append(text[at:])

    @property
    def is_placeholder(self) -> bool:
        """Whether it is one variable and nothing else."""
        return len(self.parts) == 1 and isinstance(self.parts[0], Path)

    def text(self, variables: Mapping[str, Any], escape: Callable[[str], str] = str) -> str:
        """The text, with each value passed through `escape`."""
        return "".join(
            part if isinstance(part, str) else escape(as_text(part.variable(variables)))
            for part in self.parts
        )

    def value(self, variables: Mapping[str, Any]) -> Any:
        """As `text`, but a lone placeholder keeps its JSON type."""
        if self.is_placeholder and isinstance(variable := self.parts[0], Path):
            return variable.variable(variables)
        return self.text(variables)


def json_template(value: Any, field: str) -> Callable[[Mapping[str, Any]], Any]:
    """Compile a JSON value whose strings and keys are templates."""
    if isinstance(value, str):
        return Template(value, field).value
    if isinstance(value, list):
        items = [json_template(item, field) for item in value]
        return lambda variables: [item(variables) for item in items]
    if isinstance(value, dict):
        pairs = [(Template(key, field), json_template(item, field)) for key, item in value.items()]
        return lambda variables: {key.text(variables): item(variables) for key, item in pairs}
    return lambda _: value


def parse_path(text: str, field: str) -> Path:
    try:
        return Path.parse(text)
    except ValueError as error:
        raise Invalid(field, str(error)) from None
