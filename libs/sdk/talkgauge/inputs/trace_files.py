"""Reads files of OTLP traces."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

from talkgauge.errors import InputError
from talkgauge.inputs import file_kinds, textfile
from talkgauge.v1.conversation_pb2 import Conversation, Span


def attach(conversation: Conversation, files: Iterable[Path]) -> None:
    """Add the files' spans to a conversation. Raises ValueError, which names the file."""
    from talkgauge.inputs.formats import otlp

    spans = []
    for file in files:
        try:
            spans += _spans(file)
        except ValueError as error:
            raise ValueError(f"{file.name}: {error}") from None
    otlp.add_spans(conversation, spans)


def conversations(files: Iterable[Path]) -> Iterator[Conversation | InputError]:
    """A conversation for each call, which the files of one folder may hold in pieces."""
    by_folder = itertools.groupby(sorted(files, key=lambda f: f.parent), lambda f: f.parent)
    for folder, group in by_folder:
        from talkgauge.inputs.formats import otlp
        from talkgauge.inputs.formats.traces.calls import by_call

        pieces, spans = list(group), []
        for file in pieces:
            try:
                spans += _spans(file)
            except ValueError as error:
                yield InputError(str(file), str(error))
        place, calls = folder if len(pieces) > 1 else pieces[0], by_call(spans)
        for index, (id, own) in enumerate(calls.items()):
            source = f"{place}[{index}]" if len(calls) > 1 else str(place)
            conversation = Conversation(id=id or source, source=source)
            try:
                otlp.add_spans(conversation, own)
            except (ValueError, RecursionError) as error:
                yield InputError(source, str(error))
            else:
                yield conversation


def _spans(file: Path) -> list[Span]:
    from talkgauge.inputs.formats import otlp

    try:
        with textfile.open_bytes(file) as stream:
            data = stream.read()
    except OSError as error:
        raise ValueError(error.strerror or str(error)) from None
    if file_kinds.split(file.name)[1] in file_kinds.JSON:
        data = textfile.decode(data).encode()
    return list(otlp.read_spans(data))
