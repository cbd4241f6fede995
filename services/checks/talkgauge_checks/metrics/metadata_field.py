"""The value of one metadata field."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from talkgauge.v1.check_pb2 import MetadataField
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_INPUT
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_checks.kinds import Quick
from talkgauge_common.numbers import as_decimal, as_number
from talkgauge_common.outcomes import Failure, Score, Skip
from talkgauge_common.templating.paths import MISSING, as_text
from talkgauge_common.templating.templates import parse_path
from talkgauge_common.worker.context import Context


def metadata_field(spec: MetadataField, plan: MetricPlan) -> Quick:
    path = parse_path(spec.key, "key")
    kind, read = _READERS[spec.type]
    plan.gives_label = spec.type == MetadataField.TYPE_STRING

    def score(context: Context) -> Score:
        found = path.find(context.metadata, context.variables)
        if found is MISSING or found is None:
            raise Skip(f"the metadata has no '{spec.key}'")
        if (value := None if isinstance(found, dict | list) else read(found)) is None:
            raise Failure(ERROR_CODE_INVALID_INPUT, f"the metadata's '{spec.key}' is not {kind}")
        return Score(value, f"{spec.key} is {as_text(found)}.")

    return score


def _boolean(value: Any) -> float | None:
    return {Decimal(0): 0.0, Decimal(1): 1.0, None: None}.get(as_decimal(value))


_READERS: dict[int, tuple[str, Callable[[Any], float | str | None]]] = {
    MetadataField.TYPE_STRING: ("a string", as_text),
    MetadataField.TYPE_FLOAT: ("a number", as_number),
    MetadataField.TYPE_BOOLEAN: ("a boolean", _boolean),
}
