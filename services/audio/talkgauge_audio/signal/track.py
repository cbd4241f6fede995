"""One channel, reduced as it is decoded to what the analyses read."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Flag, auto
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from talkgauge_audio.signal.frames import (
    FPS,
    HOP,
    RATE,
    Floats,
    Ints,
    Mask,
    count_near,
    highest,
    spread,
)
from talkgauge_audio.signal.loudness import KWeighting
from talkgauge_common.kernel import kernel
from talkgauge_common.voice_activity.spectra import COLUMNS, FRAMES_PER_SPECTRUM, SpectrumAnalyser

WIDE_RATE = 16000
_WIDE_HOP = WIDE_RATE // FPS
_CEILING_SHARE, _LOWEST_CEILING = 0.9, 0.02
"""Of the greatest peak, and of full scale. A flat top under these is rounding, not clipping."""
_LOWEST_PASSAGE_SHARE = 0.05
"""Of the greatest peak. Fainter passages have flat tops from rounding alone."""
_LASTING_FRAMES, _LASTING_REACH_FRAMES = 8, 7
"""A passage has a ceiling of its own if most frames of a vowel are stuck at it."""
_PASSAGE_REACH_FRAMES = 30
"""A ceiling holds for about a word on either side."""
_LEAST_CLIPPED_FRAMES = 3
"""Fewer flat tops can be chance, and show no ceiling."""


class Extras(Flag):
    """What is kept only on request, because it costs time or memory."""

    NONE = 0
    WIDEBAND = auto()
    LOUDNESS = auto()
    CLIPPING = auto()


@dataclass
class Wideband:
    """Samples at WIDE_RATE, in 16 bits to halve their memory."""

    first: int
    """The track's frame at which they begin."""
    rows: NDArray[np.int16]
    """One for each frame."""
    steps: Floats
    """What 1 stands for in each row, so that a quiet file loses nothing."""


@dataclass
class Track:
    """One channel's samples, and its measurements for each frame."""

    samples: Floats
    """At RATE, and a whole number of frames."""
    power: Floats
    """Each frame's mean square at the file's own rate, less any constant offset."""
    wide: list[Wideband]
    """WIDEBAND: one for each file that holds more than `samples` does."""
    weighted: Floats
    """LOUDNESS: each frame's K-weighted mean square."""
    clipped: Floats
    """CLIPPING: the share of each frame's samples that are clipped."""
    spectra: Floats
    """What voice activity reads: a row for every two frames, from the file's whole band."""
    spectra_start: int = 0
    """The frame at which the first row begins: 1 if the file was placed at an odd one."""

    def wide_rows(self, frames: Ints) -> Floats:
        """These frames at WIDE_RATE, a row each."""
        if not self.wide:
            narrow = self.samples.reshape(-1, HOP)[frames].ravel()
            widened: Floats = soxr.resample(narrow, RATE, WIDE_RATE).reshape(-1, _WIDE_HOP)
            return widened
        rows = np.zeros((len(frames), _WIDE_HOP), np.float32)
        for part in self.wide:
            start, end = frames.searchsorted([part.first, part.first + len(part.rows)])
            own = frames[start:end] - part.first
            rows[start:end] += part.rows[own] * part.steps[own, None]
        return rows


def read_tracks(
    blocks: Iterable[Floats], rate: int, extras: Sequence[Extras], seconds: float = 60
) -> list[Track]:
    """A track for each channel, with its own extras. Blocks are shaped (samples, channels).

    `seconds` is the length expected. A wrong one costs only time.
    """
    builders = [_Builder(rate, wanted, seconds) for wanted in extras]
    for block in _whole_seconds(blocks, rate):
        count = -(-len(block) * FPS // rate)
        edges = np.minimum(np.arange(count + 1) * rate // FPS, len(block))
        for builder, samples in zip(builders, block.T, strict=True):
            builder.add(np.array(samples, np.float32, order="C"), edges)
    return [builder.finish() for builder in builders]


def place(parts: Sequence[tuple[int, Track]], count: int) -> Track:
    """The sum of tracks that each begin at a given frame, as one of `count` frames."""
    if len(parts) == 1 and len(parts[0][1].power) == count:
        return parts[0][1]

    def total(arrays: list[NDArray[Any]], per_frame: int) -> NDArray[Any]:
        out = np.zeros(count * per_frame if any(map(len, arrays)) else 0, arrays[0].dtype)
        for index, ((first, _), values) in enumerate(zip(parts, arrays, strict=True)):
            target = out[first * per_frame :][: len(values)]
            target[:] = target + values if index else values
        return out

    spectra_start = min(first for first, _ in parts) % FRAMES_PER_SPECTRUM
    spectra = np.zeros((-(-count // FRAMES_PER_SPECTRUM), COLUMNS), np.float32)
    for first, track in parts:
        row = (first - spectra_start) // FRAMES_PER_SPECTRUM
        spectra[row : row + len(track.spectra)] += track.spectra
    tracks = [track for _, track in parts]
    return Track(
        total([track.samples for track in tracks], HOP),
        total([track.power for track in tracks], 1),
        [replace(wide, first=first) for first, track in parts for wide in track.wide],
        total([track.weighted for track in tracks], 1),
        total([track.clipped for track in tracks], 1),
        spectra,
        spectra_start,
    )


def block_variance(samples: Floats, size: int) -> Floats:
    """The power of each block of `size` samples, less its own mean."""
    mean, power = _per_frame(_moments, samples, np.arange(0, len(samples) + 1, size))
    variance: Floats = power - mean * mean
    return variance


def _whole_seconds(blocks: Iterable[Floats], rate: int) -> Iterator[Floats]:
    """Frames then start with a block at any rate, and how a decoder cuts changes nothing."""
    size = rate * max(1, 240_000 // rate)
    held: list[Floats] = []
    count = 0
    for block in blocks:
        held.append(block)
        if (count := count + len(block)) >= size:
            joined = np.concatenate(held)
            whole, count = count - count % size, count % size
            yield from np.split(joined[:whole], whole // size)
            held = [joined[whole:]]
    if count:
        yield np.concatenate(held)


class _Resampled:
    """Samples at one rate, gathered in one array so that a long call is never held twice."""

    def __init__(self, source: int, rate: int, seconds: float, dtype: type = np.float32) -> None:
        self._stream = soxr.ResampleStream(source, rate, 1) if source != rate else None
        self._kept: NDArray[Any] = np.empty(round((seconds + 1) * rate), dtype)
        self._size = 0

    def add(self, samples: Floats, *, last: bool = False) -> None:
        self._keep(self._stream.resample_chunk(samples, last) if self._stream else samples)

    def finish(self, size: int) -> NDArray[Any]:
        self.add(np.zeros(0, np.float32), last=True)
        self._room(max(0, size - self._size))[:] = 0
        return self._kept[:size]

    def _keep(self, samples: Floats) -> None:
        self._room(len(samples))[:] = samples

    def _room(self, count: int) -> NDArray[Any]:
        start, self._size = self._size, self._size + count
        if self._size > len(self._kept):
            # Pages that are never written cost no memory, so growing by a lot is free.
            grown = np.empty(4 * self._size, self._kept.dtype)
            grown[:start] = self._kept[:start]
            self._kept = grown
        return self._kept[start : self._size]


class _Packed(_Resampled):
    """Samples at WIDE_RATE, scaled block by block to fill 16 bits."""

    def __init__(self, source: int, seconds: float) -> None:
        super().__init__(source, WIDE_RATE, seconds, np.int16)
        self._steps: list[Floats] = []
        self._rest = np.zeros(0, np.float32)

    def wideband(self, frames: int) -> Wideband:
        rows = self.finish(frames * _WIDE_HOP).reshape(-1, _WIDE_HOP)
        steps = np.concatenate([*self._steps, np.zeros(2, np.float32)])
        return Wideband(0, rows, steps)

    def _keep(self, samples: Floats) -> None:
        joined = np.concatenate([self._rest, samples]) if len(self._rest) else samples
        whole, self._rest = np.split(joined, [len(joined) - len(joined) % _WIDE_HOP])
        step = max(float(whole.max(initial=0)), -float(whole.min(initial=0)), 1e-9) / 32767
        super()._keep(np.rint(whole / np.float32(step)))
        self._steps.append(np.full(len(whole) // _WIDE_HOP, step, np.float32))


class _Builder:
    """Makes one channel's track, block by block."""

    def __init__(self, rate: int, extras: Extras, seconds: float) -> None:
        self._narrow = _Resampled(rate, RATE, seconds)
        wide = Extras.WIDEBAND in extras and rate > RATE
        self._wide = _Packed(rate, seconds) if wide else None
        self._weighting = KWeighting(rate) if Extras.LOUDNESS in extras else None
        self._finds_clipping = Extras.CLIPPING in extras
        self._analyser = SpectrumAnalyser(rate, 1)
        self._spectra: list[Floats] = []
        none = np.zeros((2, 0), np.float32)
        self._moments, self._weighted, self._flats = [none], [none], [none]

    def add(self, samples: Floats, edges: Ints) -> None:
        self._narrow.add(samples)
        self._spectra.append(self._analyser.feed(samples[:, None])[0])
        self._moments.append(_per_frame(_moments, samples, edges))
        if self._wide:
            self._wide.add(samples)
        if self._weighting:
            self._weighted.append(_per_frame(_moments, self._weighting(samples), edges))
        if self._finds_clipping:
            self._flats.append(_per_frame(_flat_tops, samples, edges))

    def finish(self) -> Track:
        mean, power = np.hstack(self._moments)
        if (live := power > 0).any():
            offset = mean[live].mean()
            power = np.maximum(power - offset * (2 * mean - offset), 0) * live
        peak, share = np.hstack(self._flats)
        clipped = np.abs(share) * _clips(peak, share > 0) if len(peak) else share
        wide = [self._wide.wideband(len(power))] if self._wide else []
        weighted = np.hstack(self._weighted)[1]
        spectra = np.vstack([*self._spectra, self._analyser.finish()[0]])
        return Track(self._narrow.finish(len(power) * HOP), power, wide, weighted, clipped, spectra)


def _clips(peak: Floats, flat: Mask) -> Mask:
    """A flat top is clipping only at a ceiling, wherever later gain has put it."""
    ceiling: Mask = peak >= max(_CEILING_SHARE * peak.max(), _LOWEST_CEILING)
    # A passage can have a lower one of its own. So can any steady sound in an 8-bit encoding.
    topmost = flat & (peak >= 0.9999 * highest(peak, 5, 5))
    topmost &= peak > _LOWEST_PASSAGE_SHARE * peak.max()
    lasting = topmost & (count_near(topmost, _LASTING_REACH_FRAMES) >= _LASTING_FRAMES)
    if lasting.any() and len(np.unique(peak)) > 256:
        ceiling |= topmost & spread(lasting, _PASSAGE_REACH_FRAMES, _PASSAGE_REACH_FRAMES)
    if np.count_nonzero(found := ceiling & flat) < _LEAST_CLIPPED_FRAMES:
        return found
    # Once the ceiling is known, a sample or two that reach it are clipped as well.
    top = peak[found].max()
    under_it = spread(found, _PASSAGE_REACH_FRAMES, _PASSAGE_REACH_FRAMES)
    under_it |= top > 0.999 * peak.max()
    found |= under_it & (np.abs(peak - top) < 1e-3 * top)
    return found


def _per_frame(measure: Any, samples: Floats, edges: Ints) -> Floats:
    out = np.zeros((2, len(edges) - 1), np.float32)
    measure(samples, edges, out)
    return out


@kernel("void(f4[::1], i8[::1], f4[:, ::1])")
def _moments(samples: Floats, edges: Ints, out: Floats) -> None:
    """Each frame's mean and mean square."""
    for frame in range(len(edges) - 1):
        x = samples[edges[frame] : edges[frame + 1]]
        total = squares = np.float32(0)
        for i in range(len(x)):
            total += x[i]
            squares += x[i] * x[i]
        if len(x):
            out[0, frame], out[1, frame] = total / len(x), squares / len(x)


@kernel("void(f4[::1], i8[::1], f4[:, ::1])")
def _flat_tops(samples: Floats, edges: Ints, out: Floats) -> None:
    """Each frame's peak, and the share of its samples that are stuck there or at full scale.

    The share is negative where they are too few to make a flat top.
    """
    for frame in range(len(edges) - 1):
        x = samples[edges[frame] : edges[frame + 1]]
        peak = np.float32(0)
        for i in range(len(x)):
            peak = max(peak, abs(x[i]))
        at_peak = at_full_scale = in_a_row = longest = 0
        for i in range(len(x)):
            in_a_row = in_a_row + 1 if abs(x[i]) >= peak * 0.9999 else 0
            longest = max(longest, in_a_row)
            # Rounding can leave the two rails a step apart.
            at_peak += abs(x[i]) >= peak * 0.999
            at_full_scale += 0.9999 <= abs(x[i]) <= 1
        out[0, frame] = peak
        if longest >= max(3, len(x) // 100) and at_peak < len(x):
            out[1, frame] = at_peak / len(x)
        elif at_full_scale > 1:
            out[1, frame] = at_full_scale / len(x)
        elif at_peak < len(x):
            out[1, frame] = -at_peak / len(x)
