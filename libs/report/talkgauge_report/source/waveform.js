// Each speaker's waveform: from the peaks that came with the clip, or else from its file.

const WAVE_POINTS = 4000;
const WAVE_RATE = 8000;

// Pairs of a speaker and a promise of their peaks, where full scale is 1.
function peaksOf(clip) {
  if (clip.waves) {
    return clip.waves.map(([speaker, roots]) =>
      [speaker, Promise.resolve(Array.from(bytes(roots), (root) => (root / 255) ** 2))]);
  }
  const decoding = new OfflineAudioContext(1, 1, WAVE_RATE).decodeAudioData(bytes(clip.file).buffer);
  return [...new Set(clip.speakers)].map((speaker) => [speaker, decoding.then((sound) => {
    const peaks = new Array(Math.min(WAVE_POINTS, sound.length)).fill(0);
    for (let channel = 0; channel < sound.numberOfChannels; channel++) {
      if (clip.speakers[channel] !== speaker) continue;
      const samples = sound.getChannelData(channel);
      for (let at = 0; at < samples.length; at++) {
        const point = Math.floor((at * peaks.length) / samples.length);
        peaks[point] = Math.max(peaks[point], Math.abs(samples[at]));
      }
    }
    return peaks;
  })]);
}

// Quiet speech is lifted, but a silent channel stays flat.
function drawWave(picture, peaks) {
  const loudest = Math.max(...peaks, 0.1);
  const heights = peaks.map((peak) => Math.max(Math.round(255 * (peak / loudest) ** 0.7), 3));
  const top = heights.map((height, x) => `${x + 0.5},${-height}`);
  const bottom = heights.map((height, x) => `${x + 0.5},${height}`).reverse();
  fill(picture, { viewBox: `0 -260 ${heights.length} 520` }, [svg("polygon", { points: [...top, ...bottom].join(" ") })]);
}
