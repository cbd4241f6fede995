"""Coval's metric definitions as ours, with a note of whatever does not carry over."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from talkgauge import jsontext

Plain = dict[str, Any]

# Fields that do not affect a score.
_BOOKKEEPING = {
    *("id", "name", "metric_name", "metric_type", "evaluation", "current_version"),
    *("created_at", "created_by", "updated_at", "updated_by", "create_time", "update_time"),
}
# What Coval does when a field is left out.
_USUAL = {
    **dict.fromkeys(("detection_preset", "pause_detection_preset", "threshold_preset"), "normal"),
    "judge_mode": "STANDARD",
    "match_mode": "presence",
    "position": "any",
    "value_source": "attribute",
    "include_traces": False,
    "case_insensitive": False,
}
_UNITS = {"s": "seconds", "ms": "milliseconds", "%": "percent"}
_UNITS |= {unit: unit for unit in (*_UNITS.values(), "count", "ratio", "tokens", "unitless")}
_REPORTING = {
    "percentage_of_criteria_met": "fraction",
    "count_of_criteria_met": "count",
    "all_criteria_met": "all_met",
}
_TOKENS = """\
SELECT start_offset_milliseconds, (attributes ->> kind)::DOUBLE AS value
FROM spans, unnest(['gen_ai.usage.input_tokens', 'gen_ai.usage.output_tokens']) AS kinds(kind)
WHERE name = 'llm' AND (attributes ->> kind) IS NOT NULL"""
# These look for the same fault, but on scales of their own, so a target would not carry over.
_NEAREST = {
    "CLIPPING_ARTIFACT": "audio.clipping",
    "DROPOUT_ARTIFACT": "audio.dropouts",
    "SYLLABLE_RATE": "audio.speech_rate",
}
_REPROMPTS = """\
SELECT (start_offset_milliseconds - last_end) / 1000 AS value,
       last_end AS start_offset_milliseconds, start_offset_milliseconds AS end_offset_milliseconds
FROM (
  SELECT role, start_offset_milliseconds, lag(role) OVER speech AS last_role,
         max(end_offset_milliseconds) OVER (speech ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW)
           AS last_end
  FROM voice_activity WINDOW speech AS (ORDER BY start_offset_milliseconds)
)
WHERE role = 'user' AND last_role = 'user' AND start_offset_milliseconds - last_end >= {:.0f}"""
_END_REASON = """\
SELECT regexp_matches(attributes ->> 'reason', '(?i){}')::INT AS value,
       start_offset_milliseconds, attributes ->> 'reason' AS label
FROM events WHERE name = 'call_ended'"""
# How Vapi, Retell, LiveKit and ElevenLabs word each of Coval's end reasons.
_END_REASONS = {
    "PERSONA_DISCONNECTED": "customer-ended|user_hangup|(participant_|client )disconnected",
    "AGENT_DISCONNECTED": "assistant-ended|agent_hangup|end_call",
    "AGENT_END_CUE": "said-end-call",
    "IDLE_TIMEOUT": "silence|inactivity",
    "DURATION_LIMIT": "max(imum)?.duration",
    "PIPELINE_ERROR": "error",
}


class Unsupported(ValueError):
    """The metric has no counterpart that would measure the same thing."""


@dataclass
class Definition:
    """One Coval metric. Reading a field marks it as carried over, so that the rest can be named."""

    fields: Mapping[str, Any]
    names: Mapping[str, str]
    """Each imported metric's name, by its id."""
    targets: Mapping[str, Plain | None]
    """Each imported metric's target, by its id."""
    taken: set[str] = field(default_factory=set)
    taken_as: str = ""
    """What it was made into, where Coval's definition leaves part of the method unsaid."""

    def get(self, key: str) -> Any:
        self.taken.add(key)
        return self.fields.get(key)

    def pick(self, *same: str, **renamed: str) -> Plain:
        pairs = {key: key for key in same} | renamed
        return {ours: v for ours, theirs in pairs.items() if (v := self.get(theirs)) is not None}

    def left_out(self) -> list[str]:
        return [
            key
            for key, value in self.fields.items()
            if key not in self.taken | _BOOKKEEPING
            and value not in (None, "", [], {}, _USUAL.get(key))
        ]


def convert(source: Definition) -> Plain:
    """The metric, without its name. Raises Unsupported."""
    kind = str(source.get("metric_type")).upper().removeprefix("METRIC_")
    if kind not in _KINDS:
        near = f". The nearest is {_NEAREST[kind]}, on another scale" if kind in _NEAREST else ""
        raise Unsupported(f"talkgauge has no counterpart of {source.get('metric_type')}{near}")
    metric = {key: value for key, value in source.pick("description", "tags").items() if value}
    metric |= _KINDS[kind](source)
    # A kind that is measured on a scale of our own names its target, or None.
    if "target" not in metric and (target := target_of(source.fields)):
        source.get("target_condition")
        metric["target"] = target
    return {key: value for key, value in metric.items() if value is not None}


def target_of(fields: Mapping[str, Any]) -> Plain | None:
    """A definition's target condition as our target."""
    match fields.get("target_condition"):
        case {"comparison_operator": "in" | "nin" as operator, "target_values": [_, *_] as values}:
            target: Plain = {"in" if operator == "in" else "not_in": values}
        case {
            "comparison_operator": "eq" | "neq" | "gt" | "gte" | "lt" | "lte" as operator,
            "target_float": int() | float() as number,
        }:
            target = {operator: number}
        case _:
            return None
    return target


def _speakers(source: Definition) -> list[str]:
    match source.get("audio_filter"):
        case None:
            return []
        case {"include": [{"type": "speaker", "speakers": list(names)}], **rest} if not any(
            rest.values()
        ):
            return ["user" if name == "persona" else name for name in names]
        case dict(parts) if not any(parts.values()):
            return []
    raise Unsupported("its audio_filter picks more than a speaker")


def _judge(answer: str, *, listen: bool = False, agentic: bool = False) -> Callable[..., Plain]:
    def build(source: Definition) -> Plain:
        judge = source.pick("prompt")
        judge[answer] = _ANSWERS[answer](source)
        if source.get("include_traces"):
            judge["include_traces"] = True
        if listen:
            judge["listen"] = True
            if roles := _speakers(source):
                judge["scope"] = {"roles": roles}
        if source.get("judge_mode") == "AGENTIC" or agentic:
            judge["agentic"] = True
            if ids := source.get("dependency_metric_ids"):
                judge["depends_on"] = _parents(source, ids)
        return {"judge": judge}

    return build


def _composite(source: Definition) -> Plain:
    origin, path = source.get("criteria_source"), source.get("criteria_path")
    if origin == "test_case" and path in (None, "expected_behaviors"):
        composite: Plain = {"from_test_case": True}
    elif origin in ("test_case", "test_case_attribute"):
        composite = {"criteria": [f"{{{{test_case.{path}}}}}"]}
    else:
        composite = source.pick("criteria")
    if method := source.get("reporting_method"):
        composite["reporting"] = _REPORTING.get(method, method)
    return composite


def _audio(name: str, *same: str, **renamed: str) -> Callable[..., Plain]:
    def build(source: Definition) -> Plain:
        parameters = source.pick("role", *same, **renamed)
        if len(roles := _speakers(source)) > 1:
            raise Unsupported("its audio_filter picks several speakers")
        return {"audio": {name: parameters | ({"role": roles[0]} if roles else {})}}

    return build


def _check(name: str, *same: str, **renamed: str) -> Callable[..., Plain]:
    return lambda source: {"check": {name: source.pick(*same, **renamed)}}


def _expected_output(source: Definition) -> Plain:
    match = source.pick("match_path", observation="observation_name", expected="expected_body")
    # Coval also takes the body as JSON text, which no object would equal.
    if isinstance(text := match.get("expected"), str) and text.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            match["expected"] = jsontext.loads_shallow(text)
    return {"check": {"observation_match": match}}


def _measured(source: Definition) -> Plain:
    measure = {
        key: str(v).lower() for key, v in source.pick(aggregation="aggregation_method").items()
    }
    if unit := _UNITS.get(str(source.fields.get("unit")).lower()):
        source.get("unit")
        measure["unit"] = unit
    return measure


def _trace(source: Definition) -> Plain:
    trace = source.pick("span_name", attribute="metric_attribute") | _measured(source)
    by_duration = source.get("value_source") == "duration"
    if (how := trace.get("aggregation")) in ("count", "error_rate", "success_rate"):
        # These cover every span of the name, where our attribute would leave some out.
        trace.pop("attribute", None)
        if how != "count" and "unit" not in trace:
            source.taken_as = "a ratio from 0 to 1"
    elif by_duration:
        trace.pop("attribute", None)
        # Coval gives seconds whatever the unit says, where our unit would rescale them.
        trace.pop("unit", None)
    return {"check": {"trace": trace}}


def _first_byte(span: str) -> Callable[..., Plain]:
    trace = {"span_name": span, "attribute": "metrics.ttfb", "unit": "seconds"}
    return _fixed(f"the average metrics.ttfb of the {span} spans", {"check": {"trace": trace}})


def _seconds(source: Definition, key: str, default: float) -> float:
    return float(source.get(key) or default)


def _fails_to_respond(source: Definition) -> Plain:
    most = _seconds(source, "max_silence_duration_seconds", 5)
    source.taken_as = f"the longest wait for a reply, which must be at most {most:g} s"
    return {"audio": {"response_latency": {"aggregation": "maximum"}}, "target": {"lte": most}}


def _needs_reprompting(source: Definition) -> Plain:
    gap = _seconds(source, "min_silence_gap_seconds", 2)
    source.taken_as = f"how often the user speaks again after {gap:g} s with no reply"
    query = _REPROMPTS.format(gap * 1000)
    return {"sql": {"query": query, "aggregation": "count", "unit": "count"}, "target": {"eq": 0}}


def _end_reason(source: Definition) -> Plain:
    reasons = source.get("success_end_reasons") or []
    if not reasons or not all(re.fullmatch("[A-Z_]+", reason) for reason in reasons):
        raise Unsupported("it lists no success_end_reasons")
    names = (f"^{reason}$" for reason in reasons)
    pattern = "|".join([*names, *(_END_REASONS[r] for r in reasons if r in _END_REASONS)])
    source.taken_as = "1 if the platform's end reason is like one of them"
    return {"sql": {"query": _END_REASON.format(pattern)}, "target": {"eq": 1}}


def _sentiment(source: Definition) -> Plain:
    judge = {
        "prompt": "How does the user sound over the call as a whole?",
        "categorical": {"categories": ["Neutral", "Happy", "Angry", "Sad"]},
        "listen": True,
    }
    source.taken_as = "a judge that listens, and names the user's overall sentiment"
    liked = source.get("success_sentiments")
    return {"judge": judge, "target": {"in": liked} if liked else None}


def _yes_or_no(prompt: str) -> Callable[..., Plain]:
    judge = {"judge": {"prompt": prompt, "binary": {}}, "target": {"eq": "NO"}}
    return _fixed("a judge with a prompt of our own", judge)


def _parents(source: Definition, ids: list[str]) -> list[str]:
    if missing := [id for id in ids if id not in source.names]:
        raise Unsupported(f"it depends on {missing[0]}, which is not in the file")
    return [source.names[id] for id in ids]


def _derived_aggregate(source: Definition) -> Plain:
    settings = dict(source.get("metric_metadata") or {})
    ids, how = settings.get("parent_metric_ids") or [], str(settings.get("aggregation_type"))
    parts = _parents(source, ids)
    if how.lower() not in ("average", "avg", "mean", "count"):
        raise Unsupported(f"a scorecard is an average or a share, and not a {how}")
    source.taken_as = "a scorecard from 0 to 1, in which a part with a target scores 1 or 0"
    same_scale = how.lower() != "count" and not any(source.targets[id] for id in ids)
    return {"check": {"scorecard": {"parts": parts}}} | ({} if same_scale else {"target": None})


def _derived_logic(source: Definition) -> Plain:
    settings = dict(source.get("metric_metadata") or {})
    ids = [_tested_parent(source, dict(each)) for each in settings.get("conditions") or []]
    needs_all = str(settings.get("join_operator", "AND")).upper() != "OR"
    parts = [{"name": name, "must_pass": needs_all} for name in _parents(source, ids)]
    source.taken_as = f"a scorecard, above 0 if {'every' if needs_all else 'any'} condition holds"
    wanted = (target_of(source.fields) or {}).get("in")
    targets = {str([settings.get("met_value")]): "gt", str([settings.get("not_met_value")]): "eq"}
    if operator := targets.get(str(wanted)):
        source.get("target_condition")
    return {"check": {"scorecard": {"parts": parts}}, "target": {operator: 0} if operator else None}


def _tested_parent(source: Definition, condition: Plain) -> str:
    """A scorecard asks whether a part met its target, so the condition must be just that."""
    values = list(condition.values())
    for id in (id for id in source.names if id in values):
        for operator, value in (source.targets[id] or {}).items():
            single = operator == "in" and len(value) == 1 and "eq" in values and value[0] in values
            if single or (operator in values and value in values):
                return id
    raise Unsupported("a condition is not the target of a metric in the file")


def _fixed(method: str, metric: Plain) -> Callable[..., Plain]:
    def build(source: Definition) -> Plain:
        source.taken_as = method
        return metric

    return build


_ANSWERS: dict[str, Callable[[Definition], Plain]] = {
    "binary": lambda source: {},
    "categorical": lambda source: source.pick("categories"),
    "numerical": lambda source: source.pick(min="min_value", max="max_value"),
    "composite": _composite,
}
_KINDS: dict[str, Callable[[Definition], Plain]] = {
    "LLM_BINARY": _judge("binary"),
    "TOOLCALL": _judge("binary"),
    "CATEGORICAL": _judge("categorical"),
    "NUMERICAL_LLM_JUDGE": _judge("numerical"),
    "COMPOSITE_EVALUATION": _judge("composite"),
    "AUDIO_LLM_BINARY": _judge("binary", listen=True),
    "AUDIO_LLM_CATEGORICAL": _judge("categorical", listen=True),
    "AUDIO_LLM_NUMERICAL": _judge("numerical", listen=True),
    "AGENT_JUDGE": _judge("binary", agentic=True),
    "AGENT_JUDGE_CATEGORICAL": _judge("categorical", agentic=True),
    "AGENT_JUDGE_NUMERICAL": _judge("numerical", agentic=True),
    "TRANSCRIPT_REGEX": _check(
        "regex", "role", "match_mode", "position", "case_insensitive", pattern="regex_pattern"
    ),
    "METADATA_FIELD": _check(
        "metadata_field", key="metadata_field_key", type="metadata_field_type"
    ),
    "WORDS_PER_MESSAGE_WITH_THRESHOLD": _check(
        "words_per_message", "operator", "threshold", "role"
    ),
    "MATCH_EXPECTED_OUTPUT": _expected_output,
    "CUSTOM_TRACE": _trace,
    **{f"{span.upper()}_TTFB": _first_byte(span) for span in ("llm", "stt", "tts")},
    "LLM_TOKEN_USAGE": _fixed(
        "the sum of the llm spans' input and output tokens",
        {"sql": {"query": _TOKENS, "aggregation": "sum", "unit": "tokens"}},
    ),
    "SQL_FLOAT": lambda source: {"sql": source.pick(query="sql_query") | _measured(source)},
    **dict.fromkeys(
        ("TRACE_STT_WER", "TRACE_AUDIO_UPLOAD_STT_WER"),
        _fixed(
            "the word error rate of the user's words against a speech model, as a ratio",
            {"check": {"transcript_accuracy": {"role": "user"}}},
        ),
    ),
    "LOOP_DETECTION": _fixed(
        "how many of the agent's messages repeat an earlier one",
        {"check": {"repetition": {}}, "target": {"eq": 0}},
    ),
    "DERIVED_AGGREGATE": _derived_aggregate,
    "DERIVED_STRICT_LOGIC": _derived_logic,
    "CUSTOM_END_REASON": _end_reason,
    "CUSTOM_AGENT_FAILS_TO_RESPOND": _fails_to_respond,
    "CUSTOM_AGENT_NEEDS_REPROMPTING": _needs_reprompting,
    "CUSTOM_AUDIO_SENTIMENT": _sentiment,
    "USER_FRUSTRATION": _yes_or_no("YES if the user shows frustration with the agent, else NO."),
    "AGENT_REFUSAL": _yes_or_no("YES if the agent refuses a request of the user's, else NO."),
    "PAUSE_ANALYSIS": _audio("pauses", "min_pause_duration_seconds"),
    "VOLUME": _audio(
        "volume_variance", "loud_threshold_db", "soft_threshold_db", preset="threshold_preset"
    ),
    "ABRUPT_PITCH_CHANGES": _audio("abrupt_pitch_changes", "significant_changes_threshold_hz"),
    "VOLUME_PITCH_MISALIGNMENT": _audio(
        "volume_pitch_misalignment", "min_volume_change_for_pitch_misalignment"
    ),
    "NON_EXPRESSIVE_PAUSES": _audio(
        "non_expressive_pauses", "min_pause_duration_seconds", "pitch_change_threshold_hz"
    ),
    "VOCAL_FRY": _audio(
        "vocal_fry",
        "low_pitch_threshold_multiplier",
        "jitter_threshold_multiplier",
        "harmonics_to_noise_ratio_threshold_offset_db",
        "min_fry_segment_seconds",
    ),
    "SPECTROGRAM_PITCH_ANALYSIS": _audio("spectrogram_pitch"),
    "SPEAKING_TIME_PERCENTAGE": _audio("speaking_time"),
    "PITCH_VARIABILITY": _audio("pitch_variability"),
    "LUFS": _audio("loudness"),
}
