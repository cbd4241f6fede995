"""The files in a folder that were not read, so that a run can say so."""

from collections import Counter
from pathlib import Path

_NAMED = 3
_KINDS = 6


class UnreadFiles:
    """Counts of the files that were passed over. False while there are none."""

    def __init__(self) -> None:
        self.kinds = Counter[str]()
        """By suffix, such as `.txt`."""
        self.examples: list[str] = []
        """The paths of the first few."""

    def add(self, file: Path) -> None:
        self.kinds[file.suffix.lower() or "without a suffix"] += 1
        if len(self.examples) < _NAMED:
            self.examples.append(str(file))

    def __len__(self) -> int:
        return self.kinds.total()

    def __str__(self) -> str:
        """A sentence for a summary. It holds file names, which may need escaping."""
        count = len(self)
        kinds = [f"{number:,} {kind}" for kind, number in self.kinds.most_common(_KINDS)]
        kinds += ["..."] * (len(self.kinds) > _KINDS)
        names = ", ".join([*self.examples, *["..."] * (count > _NAMED)])
        subject = "1 file was" if count == 1 else f"{count:,} files were"
        return f"{subject} not read ({', '.join(kinds)}): {names}"
