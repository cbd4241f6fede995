"""What the overview shows, as JSON. Figures are worked out here, never in the browser."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from typing import Any

from talkgauge import Evaluation, Summary
from talkgauge.results.gates import Shortfall, findings_text, gate_text, too_few_passed
from talkgauge.results.phrases import number_text, percent_text, target_text, unit_text
from talkgauge.results.summary import verdict
from talkgauge.results.tally import Tally
from talkgauge_report.call_content import cell
from talkgauge_report.run_summary import VERDICTS, RunSummary, figures

_BINS = 16
_LABELS_SHOWN = 6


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


def row(evaluation: Evaluation, metrics: Iterable[str]) -> dict[str, Any]:
    """One line of the table of conversations, with a cell for each of the named metrics."""
    cells = {result.name: cell(result) for result in evaluation}
    return {"id": evaluation.conversation_id, "cells": [cells.get(name) for name in metrics]}


def _metric(tally: Tally, record: RunSummary, shortfalls: list[Shortfall]) -> dict[str, Any]:
    spread = {"mean": tally.mean, "median": tally.median, "p95": tally.p95, "max": tally.maximum}
    labels = tally.labels.most_common(_LABELS_SHOWN)
    return {
        "name": tally.name,
        "description": record.descriptions.get(tally.name, ""),
        "unit": unit_text(tally.unit).strip(),
        "target": target_text(tally.target),
        "gate": gate_text(tally.gate),
        "findings": findings_text(tally),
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
