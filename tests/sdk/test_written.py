"""The quick reader of results against the careful one."""

import random

from talkgauge.contract.proto_dict import FieldError, from_plain, to_plain
from talkgauge.contract.written import from_written
from talkgauge.v1.evaluator_pb2 import ResultRecord

VALUES = [None, True, 0, -1, 2**40, 1.5, "", "7", "USER", "\ud800", [], [{}], ["a"], {}, {"a": 1}]


def line():
    finding = {"label": "a", "role": "user", "message_index": 0, "start_seconds": 0.0}
    result = {"name": "m", "status": "COMPLETED", "number": 1.0, "passed": False, "usage": {}}
    result |= {"target": {"eq": 1}, "timeline": [finding]}
    return {"conversation_id": "a", "metadata": {}, "results": [result], "error": {}}


def outcome(read, *arguments, **options):
    try:
        return read(*arguments, **options)
    except FieldError as error:
        return str(error)


def test_it_reads_back_what_was_written():
    assert to_plain(from_written(line(), ResultRecord)) == line()


def test_an_edited_line_gives_the_same_record_or_the_same_error():
    chance = random.Random(0)
    for _ in range(3000):
        value = line()
        [result] = value["results"]
        part = chance.choice([value, result, result["usage"], *result["timeline"]])
        part[chance.choice([*part, "label", "input_tokens", "new"])] = chance.choice(VALUES)
        try:
            expected = outcome(from_plain, value, ResultRecord(), ignore_unknown=True)
        except ValueError:
            continue
        assert outcome(from_written, value, ResultRecord) == expected, value
