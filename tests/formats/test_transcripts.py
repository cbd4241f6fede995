import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from talkgauge import InputError, TalkgaugeError, load_conversations, read_conversations
from talkgauge.contract.proto_dict import to_plain
from tests.formats import samples, transcript_samples
from tests.formats.transcript_samples import JSON, TEXT

SUITE = {
    "metrics": [
        {"name": "anyone", "check": {"regex": {"pattern": "120 euros"}}},
        {"name": "agent", "check": {"regex": {"pattern": "120 euros", "role": "agent"}}},
        {"name": "latency", "audio": {"response_latency": {}}},
        {"name": "tools", "check": {"tool_calls": {"forbidden": ["refund"]}}},
    ]
}


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    folder = tmp_path_factory.mktemp("transcripts")

    def write(name, text):
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return folder / name

    return write


def saved(save, sample):
    return save(TEXT[sample], sample()) if sample in TEXT else save("a.json", json.dumps(sample()))


def turns(conversation):
    return [
        (m["role"], m.get("content"), m.get("start_seconds"), m.get("end_seconds"))
        for m in to_plain(conversation)["messages"]
    ]


@pytest.mark.parametrize("sample", [*JSON, *TEXT])
def test_every_transcript_gives_the_same_results(client, save, sample):
    [conversation] = load_conversations(saved(save, sample), speakers="first=agent")
    assert turns(conversation) == samples.SPEECH
    assert [r.value for r in client.evaluate(conversation, SUITE)] == [1, 1, 1.25, None]


def test_numbered_speakers_skip_only_what_needs_a_role(client, save):
    [conversation] = load_conversations(saved(save, transcript_samples.whisperx))
    anyone, agent, latency, _ = client.evaluate(conversation, SUITE)
    assert (anyone.value, agent.value, latency.value) == (1, None, None)
    assert "--speakers" in agent.reason


@pytest.mark.parametrize(
    ("sample", "options", "first"),
    [
        (transcript_samples.whisperx, {"speakers": "0=agent"}, "agent"),
        (transcript_samples.whisperx, {"speakers": "agent = speaker_01"}, "user"),
        (transcript_samples.assemblyai, {"speakers": {"b": "user"}}, "agent"),
        (transcript_samples.amazon_transcribe_channels, {"channels": "user,agent"}, "user"),
        (transcript_samples.amazon_transcribe, {"channels": "user,agent"}, "unknown"),
        # A slip must not make both of them the user.
        (transcript_samples.whisperx, {"speakers": "7=agent"}, "unknown"),
    ],
)
def test_who_is_who(save, sample, options, first):
    [conversation] = load_conversations(saved(save, sample), **options)
    assert (turns(conversation)[0][0], bool(conversation.gaps)) == (first, first == "unknown")


def test_a_third_speaker_is_not_guessed(save):
    file = save("a.csv", "speaker,text\n0,a\n1,b\n2,c")
    [conversation] = load_conversations(file, speakers="0=agent")
    assert [turn[0] for turn in turns(conversation)] == ["agent", "unknown", "unknown"]
    with pytest.raises(TalkgaugeError, match="NAME=ROLE"):
        load_conversations(file, speakers="agent")


def test_a_sentence_across_cues_is_whole_and_a_colon_is_no_name(save):
    text = (
        "1\n00:00:01,000 --> 00:00:02,000\n<i>Well,\nI</i>\n\n"
        "2\n00:00:02,000 --> 00:00:03,000\nguarantee: it&apos;s done.\n\nReally.\n"
        "3\n00:00:05,000 --> 00:00:06,000\n42\n"
    )
    assert turns(*load_conversations(save("a.srt", text))) == [
        ("unknown", "Well, I guarantee: it's done. Really.", 1, 3),
        ("unknown", "42", 5, 6),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "speaker,text,start,end\nagent,Café,1.5,62\n",
        "sep=;\r\nMay;;;\r\n;;;\r\nRole;Message;Start;End\r\nAgent;Café;1,5;62,0\r\n;;1,5;62",
        "who\tutterance\tstart_ms\tduration_ms\nBot\tCafé\t1,500\t60500".encode("utf-16"),
        'Speaker, Text, Start Time, End Time\nAI, "Café", 0:00:01.5, 1:02'.encode("cp1252"),
    ],
)
def test_a_table_as_spreadsheets_save_it(save, text):
    assert turns(*load_conversations(save("a.csv", text))) == [("agent", "Café", 1.5, 62)]


def test_a_missing_time_costs_only_itself(save):
    file = save("a.csv", "role,text,start,end\nuser,Hi,1,#N/A\nagent,Yes?,3,2")
    assert turns(*load_conversations(file)) == [("user", "Hi", 1, None), ("agent", "Yes?", 3, None)]


def test_a_table_of_many_conversations_in_any_order(save):
    text = "call_id,role,text,plan,zip\na,user,1,7,007\nb,user,2,8,\na,agent,3,7,\n,user,4,,\n"
    b, a = load_conversations(save("a.csv", text))
    assert [[turn[1] for turn in turns(each)] for each in (a, b)] == [["1", "3", "4"], ["2"]]
    assert (a.id, a.source[-2:], json.loads(a.metadata_json)) == (
        "a",
        ":2",
        {"plan": 7, "zip": "007"},
    )


@pytest.mark.parametrize(("ids", "sizes"), [("1123", [2, 1, 1]), ("1234", [4])])
def test_an_id_column_may_number_conversations_or_rows(save, ids, sizes):
    file = save("a.csv", "id,role,text\n" + "".join(f"{id},user,Hi\n" for id in ids))
    assert [len(each.messages) for each in load_conversations(file)] == sizes


@pytest.mark.parametrize("column", ["tool_calls", "tool_name"])
@pytest.mark.parametrize("empty", ["[]", "null", "None", "NaN", "n/a", "-"])
def test_an_empty_tool_cell_is_no_call_and_keeps_the_speaker(save, column, empty):
    file = save("a.csv", f"role,text,{column}\nuser,Hi,{empty}\nagent,Hello,{empty}")
    [made] = load_conversations(file)
    assert [turn[:2] for turn in turns(made)] == [("user", "Hi"), ("agent", "Hello")]
    assert not any(message.tool_calls for message in made.messages)


def test_a_tool_on_the_users_row_does_not_give_their_words_to_the_agent(save):
    file = save("a.csv", "role,text,tool_name\nuser,Refund me,refund")
    said, called = to_plain(*load_conversations(file))["messages"]
    assert (said["role"], said["content"]) == ("user", "Refund me")
    assert called == {"role": "agent", "tool_calls": [{"name": "refund"}]}


def test_a_column_for_each_party_and_columns_for_tools(save):
    wide = save("a.csv", "user_message,bot_response\nHi,Hello")
    assert [turn[:2] for turn in turns(*load_conversations(wide))] == [
        ("user", "Hi"),
        ("agent", "Hello"),
    ]
    tools = save(
        "a.csv", 'role,text,tool_name,arguments\nagent,,refund,"{""n"": 1}"\ntool,ok,refund,'
    )
    assert to_plain(*load_conversations(tools))["messages"] == [
        {"role": "agent", "tool_calls": [{"name": "refund", "arguments": {"n": 1}}]},
        {"role": "tool", "name": "refund", "content": "ok"},
    ]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "role,text\nagent,Well, private", "line 2: it has more cells"),
        ("a.csv", 'role,text\nagent,"private\nuser,Hi', "line 2: a cell's quotes"),
        ("a.csv", "role,text,start\nagent,private,soon", "line 2: 'start' is not seconds"),
        ("a.csv", "agent,private", "no header row"),
        ("a.srt", "1\n00:00:01 --> soon\nprivate", "line 2: expected times"),
        ("a.srt", "private\n\n1\n00:00:01,000 --> 00:00:02,000\nHi", "line 1: this text has no"),
    ],
)
def test_a_fault_is_named_with_its_line(save, name, text, cause):
    with pytest.raises(InputError, match=cause) as caught:
        load_conversations(save(name, text))
    assert "private" not in str(caught.value)


FILES = [(name, sample().encode()) for sample, name in TEXT.items()]
FILES.append(("a.jsonl", f"{json.dumps(samples.openai())}\n".encode() * 2))
MARKS = [*b'\0\n\r",;:<>[]{}9\xff', b"-->", b"\n\n", b"<v ", b"\xef\xbb\xbf", b"9" * 400]
DAMAGE = st.tuples(st.integers(0, 2000), st.integers(0, 12), st.sampled_from(MARKS))


@settings(max_examples=250)
@given(st.sampled_from(FILES), st.lists(DAMAGE, min_size=1, max_size=4))
def test_a_damaged_file_is_read_or_refused_cleanly(save, file, damage):
    name, data = file
    for position, length, mark in damage:
        at, put = position % len(data), mark if isinstance(mark, bytes) else bytes([mark])
        data = data[:at] + put + data[at + length :]
    items = list(read_conversations(path := save(name, data)))
    assert items
    for item in items:
        assert (item.place if isinstance(item, InputError) else item.source).startswith(str(path))
