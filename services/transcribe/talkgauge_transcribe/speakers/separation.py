"""Divides the speech of a mix between two voices.

Speaker embeddings give a first division. It is then refined, frame by frame, with a second kind
of evidence: which voice has the most similar spectra elsewhere in the call. Embeddings will divide
even one voice in two, so the division stands only if the spectra bear it out.
"""

import numpy as np
from numpy.typing import NDArray

from talkgauge_transcribe.speakers.encoder import unit
from talkgauge_transcribe.speakers.features import WINDOW_FRAMES, Features, measure
from talkgauge_transcribe.spectra import FPS
from talkgauge_transcribe.tracks import MIX, Mask, Tracks, runs

Evidence = NDArray[np.float64]
"""For each frame, about 1 for the first voice and -1 for the second."""

_LEAST_FRAMES = FPS
"""A voice with less speech cannot be told from a change of tone."""
_LEAST_CONTRAST = 0.25
_ROUNDS = 4
_NEIGHBOURS = 8
_LOUD_RANGE_DB = 27
# What a change of speaker costs, in frames of evidence.
_AFTER_PAUSE, _IN_QUIET, _IN_SOUND = 3, 8, 20
# These keep the time in proportion to a long call's length.
_MOST_WINDOWS_COMPARED, _MOST_FRAMES_COMPARED = 600, 4000


def separate(tracks: Tracks) -> tuple[Mask, Mask] | None:
    """When each voice speaks, the first to speak first. None unless two clearly differ."""
    speech = tracks.speech[MIX]
    if len(frames := np.flatnonzero(speech)) < 3 * _LEAST_FRAMES:
        return None
    features = measure(tracks, MIX, runs(speech))
    power = tracks.power[MIX][frames]
    loud = power >= np.percentile(power, 90) / 10 ** (_LOUD_RANGE_DB / 10)
    after_pause = np.diff(frames, prepend=0) > 1
    costs = np.where(after_pause, _AFTER_PAUSE, np.where(loud, _IN_SOUND, _IN_QUIET)).tolist()
    embeddings, spectra = _Embeddings(features, loud), _Spectra(features, loud)

    def refine(first: Mask, share_of_spectra: float) -> Mask:
        for _ in range(_ROUNDS):
            evidence = (1 - share_of_spectra) * embeddings.evidence(first)
            evidence += share_of_spectra * spectra.evidence(first)
            first, before = _best_path(evidence, costs), first
            if (first == before).all():
                break
        return first

    first = max((refine(refine(guess, 0), 0.6) for guess in embeddings.guesses()), key=spectra.fit)
    if (
        min(first.sum(), (~first).sum()) < _LEAST_FRAMES
        or spectra.contrast(first) < _LEAST_CONTRAST
    ):
        return None
    opener = np.zeros_like(speech)
    opener[frames] = first == first[0]
    return opener, speech & ~opener


class _Embeddings:
    """A window is never compared with those that it overlaps, which would confirm any guess."""

    def __init__(self, features: Features, loud: Mask) -> None:
        self._starts, self._ends = features.windows.T
        self._vectors = features.embeddings - features.embeddings.mean(axis=0)
        self._loud = loud
        self._weights = self._sums(loud) / WINDOW_FRAMES
        self._near_from = np.searchsorted(self._ends, self._starts, "right")
        self._near_to = np.searchsorted(self._starts, self._ends)

    def guesses(self) -> list[Mask]:
        """Divisions along the two directions in which the windows differ most."""
        step = -(-len(self._vectors) // _MOST_WINDOWS_COMPARED)
        chosen = np.arange(0, len(self._vectors), step)
        vectors = unit(self._vectors[chosen]) * np.sqrt(self._weights[chosen, None])
        apart = chosen >= self._near_to[chosen, None]
        _, axes = np.linalg.eigh(vectors @ vectors.T * (apart | apart.T))
        return [self._per_frame(self._vectors @ (axis @ vectors)) > 0 for axis in axes.T[-2:]]

    def evidence(self, first: Mask) -> Evidence:
        share = self._sums(first) / (self._ends - self._starts)
        one, other = self._mean_elsewhere(share**2), self._mean_elsewhere((1 - share) ** 2)
        leaning = ((2 * self._vectors - one - other) * (one - other)).sum(axis=1)
        leaning /= np.square(one - other).sum(axis=1) + 1e-6
        return self._per_frame(leaning) * np.where(self._loud, 1, 0.3)

    def _mean_elsewhere(self, shares: Evidence) -> NDArray[np.float32]:
        weights = (shares * self._weights).astype(np.float32)[:, None]
        totals = np.pad(np.hstack([weights * self._vectors, weights]), ((1, 0), (0, 0))).cumsum(0)
        elsewhere = totals[-1] - totals[self._near_to] + totals[self._near_from]
        means: NDArray[np.float32] = elsewhere[:, :-1] / (elsewhere[:, -1:] + 1)
        return means

    def _sums(self, mask: Mask) -> Evidence:
        totals = np.concatenate([[0.0], mask.cumsum()])
        sums: Evidence = totals[self._ends] - totals[self._starts]
        return sums

    def _per_frame(self, values: Evidence) -> Evidence:
        """The mean of the windows over each frame, each counting most at its middle."""
        offsets = np.arange(WINDOW_FRAMES)
        places = (offsets + 0.5) / (self._ends - self._starts)[:, None]
        taper = np.sin(np.pi * places) ** 2 * (places < 1)
        frames, count = (self._starts[:, None] + offsets).ravel(), len(self._loud)
        total = np.bincount(frames, (taper * values[:, None]).ravel(), count)
        return (total / (np.bincount(frames, taper.ravel(), count) + 1e-12))[:count]


class _Spectra:
    """Every other loud frame, with the frames elsewhere in the call that are most like it."""

    def __init__(self, features: Features, loud: Mask) -> None:
        self._frames = np.flatnonzero(loud)[::2]
        cepstra = np.pad(features.cepstra, ((1, 1), (0, 0)), "edge")
        vectors = cepstra[self._frames] + cepstra[self._frames + 1] + cepstra[self._frames + 2]
        vectors = unit((vectors - vectors.mean(axis=0)) / (vectors.std(axis=0) + 1e-6))
        step = -(-len(vectors) // _MOST_FRAMES_COMPARED)
        known, nearest = self._frames[::step], []
        for at in range(0, len(vectors), 500):
            distance = -vectors[at : at + 500] @ vectors[::step].T
            distance[np.abs(self._frames[at : at + 500, None] - known) < 60] = np.inf
            nearest.append(known[np.argpartition(distance, _NEIGHBOURS)[:, :_NEIGHBOURS]])
        self._neighbours = np.concatenate(nearest)

    def evidence(self, first: Mask) -> Evidence:
        usual = first[self._frames].mean()
        excess = first[self._neighbours].mean(axis=1) - usual
        evidence = np.zeros(len(first))
        evidence[self._frames] = 2 * excess / np.where(excess > 0, 1 - usual, usual).clip(0.2)
        return evidence

    def contrast(self, first: Mask) -> float:
        """How much more of their neighbours are the first voice's for its frames than the rest."""
        own, votes = first[self._frames], first[self._neighbours].mean(axis=1)
        return float(votes[own].mean() - votes[~own].mean()) if 0 < own.mean() < 1 else 0

    def fit(self, first: Mask) -> float:
        """The contrast, but less for a division that only sets a few odd sounds apart."""
        return self.contrast(first) * float(first.std())


def _best_path(evidence: Evidence, costs: list[int]) -> Mask:
    """Viterbi's algorithm for two states, which needs only the lead of one over the other."""
    leads, lead = [], 0.0
    for value, cost in zip(evidence.tolist(), costs, strict=True):
        lead = (cost if lead > cost else -cost if lead < -cost else lead) + value
        leads.append(lead)
    # A frame follows the one after it, unless its own lead pays for a change.
    decided = np.flatnonzero(np.abs(leads) >= [*costs[1:], 0])
    path: Mask = np.array(leads)[decided[np.searchsorted(decided, np.arange(len(leads)))]] > 0
    return path
