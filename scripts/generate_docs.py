"""Regenerate the reference pages under docs/ from the contract and the settings."""

from pathlib import Path

from pydantic.fields import FieldInfo

from talkgauge import contract
from talkgauge.contract import SERVICES
from talkgauge.v1.suite_pb2 import Gate, Metric, Suite, Target, When
from talkgauge_cli.reference import catalogue, section
from talkgauge_common.launcher import settings_class
from talkgauge_common.settings import CommonSettings

DOCS = Path(__file__).resolve().parent.parent / "docs"
NOTICE = "<!-- Written by `make generate`. Edit its source instead. -->\n"


def metrics_page() -> str:
    index = [
        f"| [`{key}`](#{key.replace('.', '')}) | {contract.comment(field.full_name)} |"
        for key, field in catalogue()
    ]
    shared = ("target", "gate", "when", *contract.FAMILIES)
    return "\n".join(
        [
            NOTICE,
            "# Metric reference\n",
            "In a suite, `check.regex` is written `check: {regex: {...}}`. `talkgauge metrics NAME`"
            " prints a metric's section. Enum values may be in any letter case, and a list of one"
            " may be written as its item.\n",
            "| Metric | Measures |\n| --- | --- |",
            *index,
            "",
            section("## A suite", Suite.DESCRIPTOR, skip=("metrics",)),
            section("## Every metric", Metric.DESCRIPTOR, skip=shared),
            section("### target", Target.DESCRIPTOR),
            section("### when", When.DESCRIPTOR),
            section("### gate", Gate.DESCRIPTOR, skip=("median", "p90", "p95", "p99")),
            *(section(f"## {key}", field.message_type) for key, field in catalogue()),
        ]
    )


def settings_page() -> str:
    lines = [
        NOTICE,
        "# Settings\n",
        "Services read these from the environment. So do `talkgauge eval` without `--server`, and"
        " `talkgauge.local()`, which also takes them as keywords in lower case and without the"
        ' prefix: `local(allowed_hosts="crm.internal")`.',
    ]
    classes = {"Every service": CommonSettings} | {
        name: settings_class(name) for name in (*SERVICES, "monitor")
    }
    for title, kind in classes.items():
        rows = [
            setting_row(name, field)
            for name, field in kind.model_fields.items()
            if kind is CommonSettings or name in vars(kind).get("__annotations__", {})
        ]
        if rows:
            lines += [
                f"\n## {title}\n",
                "| Variable | Default | Meaning |\n| --- | --- | --- |",
                *rows,
            ]
    return "\n".join(lines) + "\n"


def setting_row(name: str, field: FieldInfo) -> str:
    default = None if field.default_factory else field.default
    text = str(default).lower() if isinstance(default, bool) else default
    shown = "" if default in (None, "", [], {}) else f"`{text}`"
    return f"| `TALKGAUGE_{name.upper()}` | {shown} | {' '.join(field.description.split())} |"


if __name__ == "__main__":
    (DOCS / "metrics.md").write_text(metrics_page())
    (DOCS / "settings.md").write_text(settings_page())
