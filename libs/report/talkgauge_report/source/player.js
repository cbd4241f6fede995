// Plays a conversation's audio, and tells `onTime` where it has got to.

const LEAD_SECONDS = 0.4;
const TAIL_SECONDS = 0.8;
const ICONS = { play: "M8 5v14l11-7z", pause: "M7 5h4v14H7zM13 5h4v14h-4z" };

class Player {
  // The reader's choice holds from one conversation to the next.
  static speed = 1;
  stopAt = Infinity;

  constructor(clip, onTime) {
    this.onTime = onTime;
    this.seconds = clip.seconds;
    this.url = URL.createObjectURL(new Blob([bytes(clip.file)], { type: clip.type }));
    this.icon = svg("path", { d: ICONS.play });
    this.button = button({ class: "play", "aria-label": "Play", onclick: () => this.toggle() },
      svg("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, this.icon));
    this.time = el("span", { class: "time" });
    this.slider = el("input", {
      type: "range", min: 0, max: clip.seconds, step: "any", value: 0, "aria-label": "Position",
      oninput: (event) => this.seek(event.target.valueAsNumber),
    });
    this.audio = el("audio", {
      src: this.url, preload: "auto",
      onplay: () => this.changed(), onpause: () => this.changed(), ontimeupdate: () => this.tick(),
    });
    const speeds = [1, 1.25, 1.5, 2].map((speed) => [speed, `${speed}×`]);
    const menu = select("Speed", speeds, (speed) => (this.audio.playbackRate = Player.speed = speed));
    menu.value = this.audio.playbackRate = this.audio.defaultPlaybackRate = Player.speed;
    this.nodes = [this.audio, this.button, this.time, this.slider, menu];
    this.showTime(0);
  }

  toggle() {
    this.stopAt = Infinity;
    if (this.audio.paused) this.start();
    else this.audio.pause();
  }

  seek(seconds) {
    this.stopAt = Infinity;
    this.audio.currentTime = Math.min(Math.max(seconds, 0), this.seconds);
    this.tick();
  }

  playMoment(start, end) {
    // At its very end an audio element would begin again from 0.
    if (start >= this.seconds) return;
    this.seek(start - LEAD_SECONDS);
    this.stopAt = Math.max(end, start + 1) + TAIL_SECONDS;
    this.start();
  }

  start() {
    // A pause before the sound begins rejects the promise, and is no fault.
    this.audio.play().catch((error) => {
      if (error.name !== "AbortError") show(this.time, "This browser cannot play the audio");
    });
  }

  changed() {
    const { paused } = this.audio;
    this.icon.setAttribute("d", paused ? ICONS.play : ICONS.pause);
    this.button.setAttribute("aria-label", paused ? "Play" : "Pause");
    cancelAnimationFrame(this.frame);
    const animate = () => {
      this.tick();
      if (!this.audio.paused) this.frame = requestAnimationFrame(animate);
    };
    animate();
  }

  tick() {
    const now = this.audio.currentTime;
    if (now >= this.stopAt) this.audio.pause();
    this.showTime(now);
    this.onTime(now, this.stopAt === Infinity);
  }

  showTime(now) {
    this.slider.value = now;
    this.slider.setAttribute("aria-valuetext", clock(now));
    this.time.textContent = `${clock(now)} / ${clock(this.seconds)}`;
  }

  close() {
    this.audio.pause();
    URL.revokeObjectURL(this.url);
  }
}
