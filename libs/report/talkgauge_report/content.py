"""What the page shows, as JSON. Figures are worked out and worded here, never in the browser."""

import math
from bisect import bisect_right
from collections import Counter
from typing import Any

from talkgauge import Evaluation, Result, Summary, jsontext
from talkgauge.contract.proto_dict import to_plain
from talkgauge.results.gates import Shortfall, gate_text, too_few_passed
from talkgauge.results.phrases import number_text, percent_text, target_text, unit_text, value_text
from talkgauge.results.summary import Badness, verdict
from talkgauge.results.tally import Tally
from talkgauge.v1.conversation_pb2 import Message, Role
from talkgauge_report.run_summary import VERDICTS, RunSummary, figures

_BINS = 16
_LABELS_SHOWN = 6
_FIELDS_SHOWN = 30
_FIELD_CHARACTERS = 80
_ROLES = {number: name.removeprefix("ROLE_").lower() for name, number in Role.items()}


def run(record: RunSummary) -> dict[str, Any]:
    summary = record.summary
    shortfalls = summary.shortfalls
    return {
        "title": record.title,
        "versions": sorted(filter(None, record.versions)),
        "verdict": VERDICTS[verdict(shortfalls)][0],
        "shortfalls": [{"metric": s.metric, "text": s.text} for s in shortfalls],
        "conversations": summary.conversations,
        "clean": summary.conversations - summary.with_either,
        "withMisses": summary.with_misses,
        "withFailures": summary.with_failures,
        "tokens": summary.tokens,
        "cautions": record.cautions,
        "faults": record.faults,
        "metrics": [_metric(tally, record, shortfalls) for tally in summary.metrics.values()],
        "groupBy": record.group_by and record.group_by.text,
        "groups": [_group(name, group, summary) for name, group in record.groups.items()],
    }


def row(evaluation: Evaluation, record: RunSummary, badness: Badness) -> dict[str, Any]:
    """One line of the overview's table. A cell is its state, its text, and a number to sort by."""
    cells = {}
    for result in evaluation:
        value, target = result.value, record.summary[result.name].target
        text = "" if value is None else value_text(value, result.unit, target)
        cells[result.name] = [_state(result), text, result.number]
    fields = [(k, v) for k, v in evaluation.metadata.items() if not isinstance(v, dict | list)]
    return {
        "id": evaluation.conversation_id,
        "badness": badness,
        "cells": [cells.get(name) for name in record.summary.metrics],
        "fields": [[k, _text(v)[:_FIELD_CHARACTERS]] for k, v in fields[:_FIELDS_SHOWN]],
        "group": record.group_by and record.group_of(evaluation),
    }


def conversation(evaluation: Evaluation, note: str) -> dict[str, Any]:
    """Free-form JSON travels as text, as a browser would round a 19-digit number."""
    whole = evaluation.conversation
    return {
        "source": whole.source,
        "note": note,
        "metadata": [[key, _text(value)] for key, value in evaluation.metadata.items()],
        "hasRecording": bool(whole.recordings),
        "messages": [_message(message) for message in whole.messages],
        "events": [
            to_plain(event) | {"attributes": event.attributes_json} for event in whole.events
        ],
        "results": [_result(result) for result in evaluation],
    }


def _message(message: Message) -> dict[str, Any]:
    shown = {field.name: value for field, value in message.ListFields()}
    shown["role"] = _ROLES.get(message.role, "")
    if "tool_calls" in shown:
        shown["tool_calls"] = [[call.name, call.arguments_json] for call in message.tool_calls]
    return shown


def _result(result: Result) -> dict[str, Any]:
    timeline = [to_plain(item) for item in result.timeline]
    numbers = [item["number"] for item in timeline if "number" in item]
    largest = max(numbers) if numbers and min(numbers) >= 0 else 0
    for item in timeline:
        if "number" in item:
            item["size"] = round(item["number"] / largest, 2) if largest else 1
            item["number"] = number_text(item["number"])
    return {
        "name": result.name,
        "why": result.explanation or result.reason,
        "code": result.code,
        "timeline": timeline,
        "details": result.proto.details_json,
        "model": result.proto.usage.model,
    }


def _state(result: Result) -> str:
    if result.value is None:
        return result.status.lower()
    return {True: "passed", False: "missed", None: "measured"}[result.passed]


def _metric(tally: Tally, record: RunSummary, shortfalls: list[Shortfall]) -> dict[str, Any]:
    spread = {"mean": tally.mean, "median": tally.median, "p95": tally.p95, "max": tally.maximum}
    labels = tally.labels.most_common(_LABELS_SHOWN)
    return {
        "name": tally.name,
        "description": record.descriptions.get(tally.name, ""),
        "unit": unit_text(tally.unit).strip(),
        "target": target_text(tally.target),
        "gate": gate_text(tally.gate),
        "short": any(shortfall.metric == tally.name for shortfall in shortfalls),
        "passRate": _rate(tally),
        "counts": {n: getattr(tally, n) for n in ("measured", "missed", "skipped", "failed")},
        "reason": next(
            (why for why, _ in (tally.fail_reasons or tally.skip_reasons).most_common(1)), ""
        ),
        "spread": {name: number_text(x) for name, x in spread.items() if x is not None},
        "bins": histogram(tally),
        "labels": [[label, count, label in tally.missed_labels] for label, count in labels],
        "otherLabels": tally.labels.total() - sum(count for _, count in labels),
    }


def histogram(tally: Tally) -> list[dict[str, Any]]:
    """Bins of a round width. Each holds the numbers from its `low` up to the next one's."""
    low, high = tally.minimum, tally.maximum
    if low is None or high is None:
        return []
    step = _round_step(high / _BINS - low / _BINS)
    whole = all(number.is_integer() for number in tally.numbers)
    step = max(step, 1) if whole else step
    edges = [low]
    if high > low and step > max(abs(low), abs(high)) * 1e-9:
        steps = range(math.floor(low / step) - 1, math.floor(high / step) + 2)
        edges = [float(f"{n * step:.12g}") for n in steps]
        edges = edges[bisect_right(edges, low) - 1 : bisect_right(edges, high)]
    counts, missed = (
        Counter(bisect_right(edges, number) - 1 for number in numbers)
        for numbers in (tally.numbers, tally.missed_numbers)
    )
    single = whole and step == 1
    return [
        {
            "low": edge,
            "from": _edge_text(edge),
            "to": None if single or edge == high else _edge_text(edge + step),
            "count": counts[index],
            "missed": missed[index],
        }
        for index, edge in enumerate(edges)
    ]


def _edge_text(edge: float) -> str:
    rounded = float(f"{edge:.12g}")
    return number_text(rounded, [rounded])


def _round_step(least: float) -> float:
    if least < 1e-300:
        return 0
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= least)


def _group(name: str, group: Summary, whole: Summary) -> dict[str, Any]:
    tallies = (group.metrics.get(metric) for metric in whole.metrics)
    cells = [
        tally and [figures(tally), _rate(tally), too_few_passed(tally), tally.skipped, tally.failed]
        for tally in tallies
    ]
    return {"name": name, "conversations": group.conversations, "cells": cells}


def _rate(tally: Tally) -> str:
    return "" if tally.pass_rate is None else percent_text(tally.pass_rate)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else jsontext.dumps(value)
