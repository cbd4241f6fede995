"""Small metrics and suites, for tests whose subject is something else."""

from talkgauge.inputs.suites import suite_from_plain


def field(name, key=None, kind="float", **more):
    """A metric that reports a metadata field, by default the one of its own name."""
    return {"name": name, "check": {"metadata_field": {"key": key or name, "type": kind}}, **more}


def suite(*metrics, **more):
    return suite_from_plain({"metrics": list(metrics), **more})


def numbered(count):
    """Conversations whose id and metadata field `n` are their position."""
    return ({"id": str(n), "metadata": {"n": n}} for n in range(count))


EACH_FAMILY = [
    {"name": "greeting", "check": {"regex": {"pattern": "(?i)hello|hi\\b", "role": "agent"}}},
    {"name": "latency", "audio": {"response_latency": {}}},
    {"name": "pitch", "audio": {"abrupt_pitch_changes": {}}},
    {
        "name": "speech",
        "sql": {
            "query": "SELECT 0 AS start_offset_milliseconds, count(*) AS value FROM voice_activity"
        },
    },
    {"name": "polite", "judge": {"prompt": "YES if the agent is polite, else NO.", "binary": {}}},
]
