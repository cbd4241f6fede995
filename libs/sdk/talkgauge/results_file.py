"""Results files: JSON Lines, with one line for each conversation and nothing else."""

import codecs
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from talkgauge import jsontext
from talkgauge.contract.proto_dict import FieldError
from talkgauge.contract.written import from_written
from talkgauge.errors import InputError
from talkgauge.results.atomic_write import atomic_write
from talkgauge.results.evaluation import FORMAT, Evaluation
from talkgauge.v1.evaluator_pb2 import ResultRecord
from talkgauge.v1.result_pb2 import STATUS_COMPLETED


class CutOff(InputError):
    """The file ends in the middle of a line, as it may after a crash or a full disk."""


def save_results(path: str | os.PathLike[str], evaluations: Iterable[Evaluation]) -> None:
    """Write a results file, which replaces any old one only once it is whole."""
    with atomic_write(Path(path)) as file:
        file.writelines(map(to_line, evaluations))


def load_results(path: str | os.PathLike[str]) -> list[Evaluation]:
    """Every evaluation in a results file. Raises InputError if any line cannot be read."""
    evaluations = []
    for item in read_results(path):
        if isinstance(item, InputError):
            raise item
        evaluations.append(item)
    return evaluations


def read_results(
    path: str | os.PathLike[str], *, timelines: bool = True
) -> Iterator[Evaluation | InputError]:
    """Evaluations one at a time, with an InputError in place of each line that cannot be read.

    Their conversations hold only an id, a source and metadata. A file that cannot be opened
    raises InputError. Leaving out the `timelines` is quicker.
    """
    return (item for _, item in read_with_offsets(path, timelines=timelines))


def read_with_offsets(
    path: str | os.PathLike[str], *, timelines: bool = True
) -> Iterator[tuple[int, Evaluation | InputError]]:
    """The same, each with the offset in bytes at which its line begins."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(str(path), error.strerror or str(error)) from None
    with file:
        offset = 0
        for number, line in enumerate(file, 1):
            if line.removeprefix(codecs.BOM_UTF8).strip():
                yield offset, _read_line(line, f"{path}:{number}", timelines)
            offset += len(line)


def to_line(evaluation: Evaluation) -> bytes:
    return jsontext.dumps(evaluation.to_dict()).encode() + b"\n"


def from_line(line: bytes, *, timelines: bool = True) -> Evaluation:
    """Raises ValueError if it is not a line of a results file."""
    value = jsontext.loads(line.removeprefix(codecs.BOM_UTF8))
    if not isinstance(value, dict) or not {"conversation_id", "results"} <= value.keys():
        raise ValueError("not a line of a results file, which has conversation_id and results")
    if value.get("format", FORMAT) not in range(1, FORMAT + 1):
        raise ValueError(f"format {value['format']!r:.20} needs a later version of talkgauge")
    if not timelines and isinstance(value["results"], list):
        for given in value["results"]:
            if isinstance(given, dict):
                given.pop("timeline", None)
    try:
        # A later version, or a user's own script, may have added keys.
        record = from_written(value, ResultRecord)
    except FieldError as error:
        raise ValueError(f"it holds a value of the wrong type: {error}") from None
    for index, result in enumerate(record.results):
        if not result.name or not result.status:
            raise ValueError(f"results[{index}]: needs a name and a status")
        if (result.status == STATUS_COMPLETED) != result.HasField("value"):
            raise ValueError(f"results[{index}]: has a number or label if and only if COMPLETED")
    return Evaluation.from_record(record)


def _read_line(line: bytes, place: str, timelines: bool) -> Evaluation | InputError:
    try:
        return from_line(line, timelines=timelines)
    except ValueError as error:
        if _is_cut_off(line):
            return CutOff(place, "the last line is cut off")
        return InputError(place, str(error))


def _is_cut_off(line: bytes) -> bool:
    """Resuming drops such a line, so it must be the start of one of ours, and no more."""
    if b"\n" in line or b"\r" in line or not b'{"format":'.startswith(line[:10]):
        return False
    try:
        jsontext.loads(line)
    except ValueError:
        return True
    return False
