"""A suite with one metric of each kind that is watched, and ways to make calls."""

from tests.support.waiting import wait_until

PROMISE = {"pattern": "I guarantee", "role": "agent", "match_mode": "absence"}
METRICS = [
    {"name": "promise", "check": {"regex": PROMISE}},
    {"name": "goodbye", "check": {"regex": {"pattern": "bye"}}, "target": {"eq": 1}},
    {"name": "tools", "check": {"tool_calls": {"expected": ["find"], "forbidden": ["refund"]}}},
    {"name": "repeats", "check": {"repetition": {}}},
    {"name": "wait", "audio": {"response_latency": {"aggregation": "max"}}, "target": {"lte": 2}},
    {"name": "silence", "audio": {"dead_air": {"min_silence_seconds": 5}}},
    {"name": "cuts_in", "audio": {"interruptions": {"role": "user"}}},
]
SUITE = {"metrics": METRICS}


def says(role, content, start=None, end=None):
    return {"role": role, "content": content, "start_seconds": start, "end_seconds": end}


def next_findings(call, count=1):
    found = []
    wait_until(lambda: found.extend(call.findings()) or len(found) >= count)
    return found
