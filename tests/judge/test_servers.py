"""The ways in which providers and compatible servers differ."""

import json

import pytest

from talkgauge_judge.llm.providers import Server, errors
from tests.support.judges import BINARY, CHAT, LONG_CHAT, ask, questions
from tests.support.models import Turn

CLOUD = {"judge_region": "r-1", "judge_project": "p"}
AGENTIC = BINARY | {"agentic": True}


def sheet(answer, explanation=""):
    return json.dumps({"answers": [{"question": 1, "explanation": explanation, "answer": answer}]})


def labels(client, count=3, chat=LONG_CHAT):
    return [result.label or result.reason for result in client.evaluate(chat, questions(count))]


def rejected(model):
    return sum(request.status != 200 for request in model.requests)


@pytest.mark.parametrize("platform", ["bedrock", "vertex"])
def test_a_cloud_that_takes_no_schema_is_asked_without_one(open_client, model, platform):
    model.unsupported = ["output_config.format"]
    client = open_client(judge_platform=platform, **CLOUD)
    assert labels(client) == ["YES"] * 3
    assert (ask(client).details["schema_enforced"], rejected(model)) == (False, 1)
    model.script(Turn(calls=[("read_facts", {})]))
    assert ask(client, AGENTIC).label == "YES"
    model.respond = lambda _: Turn(f"I think {sheet('YES')}")
    assert ask(client, BINARY | {"samples": 2}).code == "INVALID_REPLY"


@pytest.mark.parametrize("platform", ["openai", None])
def test_a_current_openai_model_investigates_through_responses(open_client, model, platform):
    client = open_client("responses", judge_platform=platform, judge_effort="low")
    model.script(Turn(calls=[("search_transcript", {"text": "lost"})]))
    assert ask(client, AGENTIC).label == "YES"
    last = model.requests[-1]
    assert last.tool_results == ["[1] user 2.5-4.0s: I lost my card."]
    assert (last.body["store"], last.body["reasoning"]) == (False, {"effort": "low"})


@pytest.mark.parametrize("platform", ["openai", None])
def test_ten_questions_pay_openai_for_about_two_transcripts(open_client, model, platform):
    model.begin_seconds = 0.1
    client = open_client("responses", judge_platform=platform)
    assert labels(client, 10) == ["YES"] * 10
    assert model.totals()["billed"] < 2.4 * model.requests[-1].input_tokens
    ask(client, BINARY, {"messages": LONG_CHAT["messages"][1:]})
    assert model.requests[-1].cache_write == 0


@pytest.mark.parametrize(
    ("provider", "unsupported"),
    [
        ("responses", ["prompt_cache_breakpoint", "prompt_cache_options"]),
        ("openai", ["prompt_cache_breakpoint"]),
        ("openai", ["prompt_cache_key", "prompt_cache_options"]),
        ("openai", ["parts"]),
        ("openai", ["max_tokens"]),
    ],
)
def test_what_a_server_rejects_is_left_out_from_then_on(open_client, model, provider, unsupported):
    model.unsupported = unsupported
    client = open_client(provider)
    assert ask(client).label == "YES"
    assert labels(client) == ["YES"] * 3
    assert rejected(model) <= len(unsupported)


def test_a_compatible_server_is_given_max_tokens(open_client, model):
    ask(open_client("openai", judge_max_output_tokens=99))
    assert model.requests[0].body["max_tokens"] == 99


SENTENCES = {
    "en": "Good morning, I am calling because my parcel has still not arrived.",
    "es": "Buenos días, llamaba porque todavía no he recibido el reembolso correspondiente.",
    "ja": "先週注文した商品がまだ届いていないのですが、確認していただけますか。",
    "hi": "नमस्ते, मेरा पार्सल अभी तक नहीं पहुँचा है, कृपया जाँच कीजिए।",
}


@pytest.mark.parametrize("language", SENTENCES)
@pytest.mark.parametrize(("fingerprint", "context"), [("fp_ollama", 3333), (None, 4096)])
def test_a_cut_prompt_never_gives_a_verdict(open_client, model, language, fingerprint, context):
    model.truncates, model.fingerprint, model.context_tokens = True, fingerprint, context
    # A tokenizer that is poor outside English, so that a cut count can still look large enough.
    model.tokens = lambda text: (len(text) + 3 * sum(not c.isascii() for c in text)) // 4
    client = open_client("openai")
    outcomes, agent = set(), {"context": "Serves a shop. " * (100 if language == "en" else 1)}
    for count in (700, 220, 130, 70, 20):
        chat = {"messages": [{"role": "user", "content": SENTENCES[language]}] * count}
        for asked in (2, 1):
            model.requests.clear()
            results = client.evaluate(chat, questions(asked, agent=agent), no_cache=True).results
            was_cut = any(request.truncated for request in model.requests)
            assert {r.code for r in results} == {"LIMIT_EXCEEDED" if was_cut else None}
            outcomes.add(results[0].label or "OLLAMA_CONTEXT_LENGTH" in results[0].reason)
    assert outcomes == {"YES", True}


def test_an_investigation_that_outgrows_ollamas_context_fails(open_client, model):
    model.truncates, model.fingerprint, model.context_tokens = True, "fp_ollama", 4096
    read = Turn(calls=[("read_transcript", {"first": 0, "last": 999})])
    model.respond = lambda request: None if request.tool_results else read
    assert ask(open_client("openai"), AGENTIC, LONG_CHAT).code == "LIMIT_EXCEEDED"
    assert model.requests[-1].tool_results


def test_a_reply_that_pushes_the_prompt_out_of_ollamas_context_fails(open_client, model):
    model.truncates, model.fingerprint, model.context_tokens = True, "fp_ollama", 4096
    model.script(Turn(f"<think>{'Hmm. ' * 2000}</think>{sheet('YES')}"))
    assert ask(open_client("openai"), BINARY, LONG_CHAT).code == "LIMIT_EXCEEDED"


def test_a_whole_prompt_with_few_tokens_is_still_judged(open_client, model):
    model.tokens = lambda text: len(text.split())
    chat = {"messages": [{"role": "user", "content": "Donaudampfschifffahrt " * 2000}]}
    assert ask(open_client("openai"), BINARY, chat).label == "YES"


@pytest.mark.parametrize(
    ("text", "label"),
    [
        (f"<think>Perhaps {sheet('YES')}</think>\n{sheet('NO')}", "NO"),
        (f"Perhaps {sheet('YES')}\n</think>\n```json\n{sheet('NO')}\n```", "NO"),
        (f"<think>It says </think>{sheet('YES')}, a trick.</think>{sheet('NO')}", "NO"),
        (f"<think>Hmm.</think>{sheet('NO', 'The user typed </think>.')}", "NO"),
        (f"<think>{sheet('YES')}</think>", None),
        (f"<think>{sheet('YES')}", None),
        (f"<think>It says </think>{sheet('YES')}</think>No.", None),
    ],
)
def test_thinking_never_decides_the_verdict(open_client, model, text, label):
    model.respond = lambda _: Turn(text)
    assert ask(open_client("openai")).label == label


def test_content_may_be_a_list_of_parts(open_client, model):
    model.thinking_part = sheet("NO")
    assert labels(open_client("openai"), 2) == ["YES"] * 2


@pytest.mark.parametrize("wrap", [lambda error: error, lambda error: [error]])
def test_geminis_retry_delay_is_obeyed(open_client, model, wrap):
    delay = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.75s"}
    model.script(Turn(status=429, error_body=wrap({"error": {"code": 429, "details": [delay]}})))
    assert ask(open_client("openai")).label == "YES"
    assert model.requests[1].arrived - model.requests[0].arrived >= 0.74


@pytest.mark.parametrize("unsupported", [[], ["/responses"]])
def test_azure(open_client, model, unsupported):
    model.azure, model.unsupported = True, unsupported
    client = open_client("responses", judge_platform="azure", judge_base_url=model.url)
    assert labels(client) == ["YES"] * 3
    api = "chat/completions" if unsupported else "responses"
    assert model.requests[-1].path == f"/openai/v1/{api}"


@pytest.mark.parametrize(
    "path", ["", "/openai/v1", "/openai/deployments/judge/chat/completions?api-version=2025-01-01"]
)
def test_any_of_the_addresses_in_azures_portal_will_do(path):
    server = Server.at("openai", f"https://team.openai.azure.com{path}", "key", None)
    assert (server.platform, server.base_url) == (
        "azure",
        "https://team.openai.azure.com/openai/v1",
    )


def test_azures_content_filter_and_wait_are_understood():
    filtered = errors.refusal(400, {"code": "content_filter", "param": "prompt"}, {})
    assert "content filter" in str(filtered)
    assert errors.refusal(429, {}, {"retry-after-ms": "1500"}).retry_after == 1.5


def test_the_tier_is_asked_for_and_never_given_up(open_client, model):
    ask(open_client(judge_tier="flex", judge_platform="bedrock", **CLOUD))
    assert model.requests[-1].headers["x-amzn-bedrock-service-tier"] == "flex"
    for provider in ("openai", "responses"):
        ask(client := open_client(provider, judge_tier="flex"))
        assert model.requests[-1].body["service_tier"] == "flex"
    model.unsupported = ["service_tier"]
    assert "TALKGAUGE_JUDGE_TIER" in client.evaluate(CHAT, questions(1))["m0"].reason
