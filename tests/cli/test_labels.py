import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from talkgauge import InputError
from talkgauge.contract.proto_dict import from_plain
from talkgauge.v1.judge_pb2 import Judge
from talkgauge_cli.calibrating.labels import read_labels

KINDS = {
    "polite": {"binary": {}},
    "topic": {"categorical": {"categories": ["Lost card", "Café"]}},
    "rating": {"numerical": {"min": 1, "max": 5}},
    "steps_met": {"composite": {}},
}
JUDGES = {name: from_plain(kind, Judge()) for name, kind in KINDS.items()}
CLEAN = "conversation_id,polite,steps_met\n007,YES,0.67\nb,NO,\n"
EXPECTED = {"polite": {"007": "YES", "b": "NO"}, "steps_met": {"007": 0.67}}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")

    def labels(data, name="labels.csv", judges=JUDGES):
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return read_labels(folder / name, judges).by_metric

    return labels


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=;\nConversation ID;Polite ;Steps met;;\n007; TRUE;0,667;;\n;;;;\nb;false\n",
        'March review,,\n\n"id","polite","steps_met"\n"007","y","67%"\n"b","n",""\n',
        'id,notes,polite,steps_met\n007,"naïve,\nbut fine",1,6.7E-01\nb,,0,\n'.encode("cp1252"),
        "id,metric,label\n007,polite,yes\nb,Polite,no\n007,steps_met,.67\nb,polite,NO\n",
        CLEAN + CLEAN,
        '{"id": "007", "polite": true, "steps_met": 0.67}\n\n{"id": "b", "polite": "no"}\n',
    ],
)
def test_as_people_save_them(read, data):
    assert read(data) == EXPECTED


def test_a_json_array_with_long_ids(read):
    rows = [{"conversation_id": 2**63 + 1, "rating": 4, "topic": "CAFE\u0301", "polite": None}]
    expected = {"rating": {str(2**63 + 1): 4}, "topic": {str(2**63 + 1): "Café"}}
    assert read(json.dumps(rows, indent=1), "labels.json") == expected


def test_a_lone_judge_needs_no_naming(read):
    found = read("id,label\na,lost_card\n", judges={"topic": JUDGES["topic"]})
    assert found == {"topic": {"a": "Lost card"}}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("id,polite\na,pass\n", ":2: 'pass' is no answer to polite"),
        ("id,rating\na,6\n", "whole number from 1 to 5"),
        ("id,rating\na,2.5\n", "whole number from 1 to 5"),
        ("id,steps_met\na,67\n", "number from 0 to 1"),
        ("id,steps_met\na,0,5\n", "more cells than the header"),
        ("id,topic\na,Lost cards\n", "Did you mean 'Lost card'"),
        ("id,polite\na,yes\na,no\n", ":3: a already has another label"),
        ("id,polite\n,yes\n", "no conversation_id"),
        ("id,polite,Polite\na,yes,no\n", "two columns"),
        ('id,polite,notes\na,yes,"open\nb,no,\n', "bad quoting"),
        ("id,label\na,yes\n", "`metric` column"),
        ("id,metric,label\na,polit,yes\n", "Did you mean 'polite'"),
        ("id,courteous\na,yes\n", "holds no labels"),
        ("a,yes\n", "no header row"),
    ],
)
def test_what_is_in_doubt_is_refused(read, data, cause):
    with pytest.raises(InputError, match=cause):
        read(data)


@given(
    st.dictionaries(
        st.from_regex(r'\w[\w,;" ]{0,8}\w', fullmatch=True), st.integers(1, 5), min_size=1
    ),
    st.sampled_from(",;\t|"),
    st.text(),
)
def test_whatever_a_csv_writer_writes(read, ratings, delimiter, note):
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter)
    writer.writerow(["notes", "conversation_id", "rating"])
    writer.writerows([note, *row] for row in ratings.items())
    assert read(text.getvalue()) == {"rating": ratings}


def test_a_sheet_saved_in_a_windows_code_page_is_read(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_bytes("conversation_id;polite\r\ncafé-1;yes\r\n'007;no\r\n".encode("cp1252"))
    labels = read_labels(path, {"polite": Judge(binary={})})
    assert labels.by_metric == {"polite": {"café-1": "YES", "007": "NO"}}
