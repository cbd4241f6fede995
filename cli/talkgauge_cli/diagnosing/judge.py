"""Checks of the judge's models."""

import secrets
from collections.abc import Generator, Iterator
from typing import Any

from talkgauge import Result
from talkgauge_cli.diagnosing import services
from talkgauge_cli.diagnosing.trial import CHAT, Finding, Trial, three_beeps

_COLOURS = ["red", "green", "blue", "amber", "white", "violet"]
_FILLER = "Please hold the line for a moment while I look that up for you in our records. " * 5
_FILLER_TOKENS = 100
_FIRST_LENGTH = 1000
# Some models cache no prefix under 4,096 tokens.
_CACHED_LENGTH = 5000
_MORE_CAPABLE = "Choose a more capable TALKGAUGE_JUDGE_MODEL"
_ADVICE = {
    "NOT_ALLOWED": "Check {prefix}_API_KEY, and the account behind it",
    "NOT_CONFIGURED": "See {prefix}_MODEL and {prefix}_BASE_URL",
    "UNAVAILABLE": "Check {prefix}_BASE_URL, or lower TALKGAUGE_JUDGE_CONCURRENCY",
    "INVALID_REPLY": "Choose a more capable {prefix}_MODEL",
    "TIMEOUT": "Raise --timeout, or lower TALKGAUGE_JUDGE_EFFORT",
}


def check_judge(trial: Trial, max_tokens: int) -> Iterator[Finding]:
    blocked = _yes_or_no("the card is blocked")
    first, second = trial.score(CHAT, blocked, _yes_or_no("the user orders a pizza"))
    if first.code == "NOT_CONFIGURED" and "the judge is off" in first.reason:
        yield Finding("judge", "off", first.reason)
    elif not first.proto.usage.model:
        yield Finding("judge", "failed", services.cause("judge", first))
        return
    else:
        yield Finding("judge", "ok", "answers")
        yield _check_answers(first, second)
        # Where no reply came at all, every other check would fail for the same cause.
        if first.status == "COMPLETED" or first.proto.usage.input_tokens:
            yield from _check_schema(first, second)
            yield _check_tools(trial)
            whole = yield from _check_length(trial, max_tokens)
            if whole:
                yield _check_cache(trial, min(whole, _CACHED_LENGTH))
    yield _check_listening(trial)


def _check_answers(first: Result, second: Result) -> Finding:
    for result in (first, second):
        if result.status != "COMPLETED":
            return _failed("model", result)
    model = first.proto.usage.model
    if (first.label, second.label) != ("YES", "NO"):
        return Finding("model", "warning", f"{model} got an easy question wrong. {_MORE_CAPABLE}")
    return Finding("model", "ok", f"{model} answers two easy questions rightly")


def _check_schema(*results: Result) -> Iterator[Finding]:
    answered = [result for result in results if result.status == "COMPLETED"]
    if not all(result.details.get("schema_enforced", True) for result in answered):
        detail = (
            "the server takes none, so more replies may be unusable. They are checked as strictly."
            " On Vertex, allow structured_outputs in vertexai.allowedPartnerModelFeatures"
        )
        yield Finding("schema", "warning", detail)
    elif answered:
        yield Finding("schema", "ok", "the server accepts the reply's schema")


def _check_tools(trial: Trial) -> Finding:
    colour = secrets.choice(_COLOURS)
    metric = _which_colour("Call read_facts. Which colour is in the metadata?")
    metric["judge"] |= {"agentic": True, "max_steps": 3}
    [result] = trial.score(CHAT | {"metadata": {"colour": colour}}, metric)
    if result.status != "COMPLETED":
        return _failed("tools", result)
    if not result.details["steps"] or result.label != colour:
        detail = "the model did not use a tool as asked, so `agentic` judges would guess"
        return Finding("tools", "warning", f"{detail}. {_MORE_CAPABLE}")
    return Finding("tools", "ok", "the model calls a tool and reads its result")


def _check_length(trial: Trial, max_tokens: int) -> Generator[Finding, None, int]:
    """Doubles a prompt until it fails. Returns the longest that got through, or 0."""
    whole, tokens, could_recall = 0, _FIRST_LENGTH, False
    question = _which_colour("Which colour does the user name in the first message?")
    while whole < max_tokens:
        colour = secrets.choice(_COLOURS)
        [result] = trial.score(_long_chat(tokens, colour), question)
        so_far = f"about {whole:,} tokens get through whole. " if whole else ""
        if result.code == "LIMIT_EXCEEDED":
            yield Finding("prompt length", "warning", f"{so_far}At {tokens:,}, {result.reason}")
            return whole
        if result.status != "COMPLETED" and result.code != "INVALID_REPLY":
            yield Finding("prompt length", "failed", f"{so_far}At {tokens:,}, {_cause(result)}")
            return whole
        if could_recall and result.label != colour:
            detail = f"At {tokens:,}, the model lost the first message. Raise the server's context"
            yield Finding("prompt length", "warning", so_far + detail)
            return whole
        could_recall = result.label == colour
        whole, tokens = tokens, min(2 * tokens, max_tokens)
    detail = f"about {whole:,} tokens get through whole. --max-tokens tries more"
    yield Finding("prompt length", "ok", detail)
    return whole


def _check_cache(trial: Trial, tokens: int) -> Finding:
    questions = _yes_or_no("the user names a colour"), _yes_or_no("the agent asks the user to hold")
    results = trial.score(_long_chat(tokens, "red"), *questions).results
    if any(result.proto.usage.cached_tokens for result in results):
        return Finding("prompt cache", "ok", "questions share a cached transcript")
    for result in results:
        if result.status != "COMPLETED" and result.code != "INVALID_REPLY":
            return _failed("prompt cache", result)
    detail = (
        "the server reports no cached tokens, so each question may pay for the whole transcript."
        " `pack_judges: true` in a suite sends it once"
    )
    return Finding("prompt cache", "warning", detail)


def _check_listening(trial: Trial) -> Finding:
    metric = {"judge": {"prompt": "How many beeps do you hear?", "listen": True}}
    metric["judge"]["numerical"] = {"min": 0, "max": 9}
    [result] = trial.score(three_beeps(), metric)
    if result.code == "NOT_CONFIGURED" and "needs a model that hears" in result.reason:
        return Finding("listening", "off", result.reason)
    if result.status != "COMPLETED":
        return Finding("listening", "failed", _cause(result, "TALKGAUGE_JUDGE_AUDIO"))
    model = result.proto.usage.model
    if result.number != 3:
        detail = f"{model} takes audio, but miscounted three beeps. See TALKGAUGE_JUDGE_AUDIO_MODEL"
        return Finding("listening", "warning", detail)
    return Finding("listening", "ok", f"{model} hears three beeps")


def _failed(check: str, result: Result) -> Finding:
    return Finding(check, "failed", _cause(result))


def _cause(result: Result, prefix: str = "TALKGAUGE_JUDGE") -> str:
    reason = services.cause("judge", result)
    advice = None if "TALKGAUGE_" in reason else _ADVICE.get(result.code or "")
    return f"{reason}. {advice.format(prefix=prefix)}" if advice else reason


def _yes_or_no(claim: str) -> dict[str, Any]:
    return {"judge": {"prompt": f"YES if {claim}. NO otherwise.", "binary": {}}}


def _which_colour(prompt: str) -> dict[str, Any]:
    return {"judge": {"prompt": prompt, "categorical": {"categories": _COLOURS}}}


def _long_chat(tokens: int, colour: str) -> dict[str, Any]:
    # The reference keeps an earlier run's prompt out of the provider's cache.
    first = {"role": "user", "content": f"Reference {secrets.token_hex(3)}. My card is {colour}."}
    return {
        "messages": [first] + [{"role": "agent", "content": _FILLER}] * (tokens // _FILLER_TOKENS)
    }
