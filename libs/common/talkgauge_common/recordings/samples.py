"""What every decoder gives."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_INPUT
from talkgauge_common.outcomes import Failure

Block = NDArray[np.float32]

BLOCK_FRAMES = 1 << 16


@dataclass(slots=True)
class Stream:
    """An opened file."""

    rate: int
    channels: int
    frames: int
    """As far as can be told without decoding."""
    blocks: Iterator[Block]


def finite(block: Block) -> Block:
    if not np.isfinite(block).all():
        raise corrupt("it holds NaN or infinite samples")
    return block


def corrupt(cause: str) -> Failure:
    return Failure(ERROR_CODE_INVALID_INPUT, f"the recording cannot be decoded: {cause}")
