import signal
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import click
from rich import progress
from rich.console import Console

from talkgauge import Client, Conversation, Evaluation, InputError
from talkgauge.contract.needs import transcribable
from talkgauge.inputs.suites import suite_from_plain
from talkgauge.results.phrases import count_text, printable
from talkgauge.v1.conversation_pb2 import NEED_OVERLAPS, NEED_WORDS
from talkgauge.v1.suite_pb2 import Suite
from talkgauge_cli.connection import with_client
from talkgauge_cli.inputs import with_conversations
from talkgauge_cli.transcript_file import TranscriptFile, fingerprint

BAD_INPUT, FAILED, INTERRUPTED = 2, 3, 130

# The gateway transcribes only for a metric that needs words.
_NEEDS_WORDS = {"name": "words", "check": {"regex": {"pattern": "."}}}


@click.command()
@with_conversations
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="Write conversations as they are finished (.jsonl).",
)
@click.option("--resume", is_flag=True, help="Keep those in --output whose audio is unchanged.")
@click.option("--language", metavar="CODE", help="Such as en. Default: detected in each call.")
@click.option(
    "--agent-voice",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A recording of the agent alone, which tells the agent from the user.",
)
@with_client
def command(
    client: Client,
    conversations: Iterator[Conversation | InputError],
    output: Path,
    resume: bool,
    language: str | None,
    agent_voice: Path | None,
) -> None:
    """Transcribe recordings, and save them as conversations that any command reads.

    TALKGAUGE_TRANSCRIBE_MODEL chooses the speech model. An untimed transcript keeps its words and
    gains times, and a timed one is saved as it is.

    \b
    Exit status (the highest applies):
      0  all is well
      2  bad usage, or an input that cannot be read
      3  a recording could not be transcribed
    """
    suite = suite_from_plain({"metrics": [_NEEDS_WORDS], "transcription": {"align": True}})
    suite.transcription.language = language or ""
    suite.transcription.agent_voice = agent_voice.read_bytes() if agent_voice else b""
    console, file = Console(stderr=True, highlight=False), TranscriptFile(output)

    status, pending = 0, {}
    for conversation in conversations:
        if isinstance(conversation, InputError):
            console.out(str(conversation))
            status = BAD_INPUT
        else:
            pending[fingerprint(conversation, suite.transcription)] = conversation
    total = len(pending)
    if resume:
        done = file.resume({mark: conversation.id for mark, conversation in pending.items()})
        pending = {mark: pending[mark] for mark in pending if mark not in done}
    kept = total - len(pending)

    saved = kept
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with _progress(console) as bar:
            task = bar.add_task("", total=total, completed=kept)
            outcomes = _transcribe(client, suite, pending, file)
            for count, (name, worked, note) in enumerate(outcomes, kept + 1):
                saved += worked
                bar.advance(task)
                console.out(printable(f"[{count}/{total}] {name}: {note}"))
    except KeyboardInterrupt:
        console.out("Interrupted. Run it again with --resume to carry on.")
        sys.exit(INTERRUPTED)
    if file.backup:
        console.out(f"The earlier file is now {file.backup}")
    earlier = f", {kept:,} of them from before" if kept else ""
    console.out(f"Saved {saved:,} of {count_text(total, 'conversation')} in {output}{earlier}")
    sys.exit(FAILED if saved < total else status)


def _transcribe(
    client: Client, suite: Suite, pending: Mapping[str, Conversation], file: TranscriptFile
) -> Iterator[tuple[str, bool, str]]:
    """As each conversation is finished: its id, whether it was saved, and what to say of it."""
    marks = {(each.id, each.source): mark for mark, each in pending.items()}
    for evaluation in client.evaluate_many(pending.values(), suite, ordered=False):
        mark = marks[evaluation.conversation.id, evaluation.conversation.source]
        conversation, transcript = pending[mark], evaluation.proto.transcript
        needed = NEED_WORDS in transcribable(conversation, suite.transcription)
        if evaluation.error or (needed and not transcript.model):
            reason = evaluation.error.reason if evaluation.error else _reason(evaluation)
            yield conversation.id, False, f"FAILED: {reason}"
        elif needed:
            file.add(conversation, transcript, mark)
            gaps = [gap.cause for gap in transcript.gaps if gap.need != NEED_OVERLAPS]
            messages = count_text(len(transcript.messages), "message")
            yield conversation.id, True, "; ".join([messages, *gaps])
        else:
            file.add(conversation, None, mark)
            yield conversation.id, True, "already has a timed transcript"


def _reason(evaluation: Evaluation) -> str:
    if not evaluation.conversation.recordings:
        return "it has no recording"
    # An untimed transcript has words, so the metric does not say why it gained no times.
    return evaluation["words"].reason or "transcription is off, or the recording has other words"


def _progress(console: Console) -> progress.Progress:
    columns = (progress.SpinnerColumn(), progress.BarColumn(), progress.MofNCompleteColumn())
    return progress.Progress(
        *columns,
        progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
