// Speakers, tools and every metric's findings on one axis: seconds, or else message numbers.

const MOST_IN_A_LANE = 2000;
const CROWD = 100;
const MOST_ZOOM = 64;
const TICK_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600];
const TICK_PIXELS = 64;
const SPEAKERS = { agent: "Agent", user: "User", mixed: "Both" };

class Timeline {
  zoom = 1;

  constructor(call, clip) {
    this.call = call;
    this.clip = clip;
    const spans = [...call.messages, ...call.events, ...call.findings].map((item) => item.span);
    this.length = spans.reduce((most, span) => Math.max(most, span?.[1] ?? 0), clip?.seconds ?? 0) || 1;
    const waves = clip ? peaksOf(clip).sort(([a], [b]) => a.localeCompare(b)) : [];
    this.ruler = el("div", { class: "track" });
    this.playhead = el("div", { class: "playhead", hidden: !clip });
    this.band = el("div", { class: "band", hidden: true });
    this.sheet = el("div", { class: "sheet" },
      el("div", { class: "lane ruler", "aria-hidden": "true" },
        el("div", { class: "label" }, call.timed ? "" : "Message"), this.ruler),
      waves.map((wave) => this.waveLane(...wave)),
      // Where the sound does not tell the speakers apart, the messages may.
      !waves.some(([speaker]) => speaker === "agent" || speaker === "user") && this.speechLanes(),
      this.happeningLanes(),
      call.results.map((result) => this.findingLane(result)),
      el("div", { class: "overlay" }, this.band, this.playhead));
    this.node = el("div", { class: "timeline" }, this.sheet);
    new ResizeObserver(() => this.drawRuler()).observe(this.ruler);
  }

  place([start, end]) {
    return `--left:${(100 * start) / this.length}%;width:${(100 * (end - start)) / this.length}%`;
  }

  lane(kind, name, track) {
    return el("div", { class: `lane ${kind}` },
      el("div", { class: "label", title: name }, el("span", null, name)), track);
  }

  waveLane(speaker, peaks) {
    const wave = svg("svg", {
      preserveAspectRatio: "none", role: "img", "aria-label": `Waveform: ${speaker}`,
      style: this.place([0, this.clip.seconds]),
    });
    peaks.then((found) => drawWave(wave, found), () => wave.replaceWith("This browser cannot decode the audio"));
    const onclick = (event) => {
      const box = event.currentTarget.getBoundingClientRect();
      this.call.player.seek(((event.clientX - box.left) / box.width) * this.length);
    };
    const kind = speaker in SPEAKERS ? speaker : "mixed";
    return this.lane(`wave ${kind}`, SPEAKERS[speaker] ?? speaker, el("div", { class: "track", onclick }, wave));
  }

  speechLanes() {
    const speakers = Map.groupBy(this.call.messages.filter(isSpeech), speakerOf);
    return [...speakers.keys()].sort().map((name) => this.buttonLane(`speech ${speakers.get(name)[0].role}`, name,
      speakers.get(name).map((message) => momentOf(message, message.content.slice(0, 120)))));
  }

  happeningLanes() {
    const { messages, events } = this.call;
    const calls = messages.filter((message) => message.tool_calls).map((message) =>
      momentOf(message, message.tool_calls.map(({ name }) => name).join(", ")));
    return [this.buttonLane("tool", "Tool calls", calls), this.buttonLane("tool", "Events", events)];
  }

  findingLane(result) {
    return this.buttonLane(`findings ${result.state}`, result.name, result.findings);
  }

  buttonLane(kind, name, moments) {
    const placed = moments.filter((moment) => moment.span);
    if (!placed.length) return null;
    // Findings come worst first, so a lane that is too full keeps the worst.
    const buttons = placed.slice(0, MOST_IN_A_LANE).sort((a, b) => a.span[0] - b.span[0]).map((moment) => {
      const title = `${name}: ${this.call.describe(moment)}${moment.cause ? " (caused the miss)" : ""}`;
      const onclick = () => this.call.choose(moment, name);
      const style = `${this.place(moment.span)};--size:${moment.size ?? 1}`;
      const kinds = moment.cause ? "moment missed" : "moment";
      return (moment.button = button({ class: kinds, style, title, "aria-label": title, onclick }));
    });
    const kinds = buttons.length > CROWD ? "track crowded" : "track";
    const track = el("div", { class: kinds, role: "toolbar", "aria-label": name }, buttons);
    const label = placed.length > MOST_IN_A_LANE ? `${name} (${count(MOST_IN_A_LANE)} of ${count(placed.length)})` : name;
    return this.lane(kind, label, rove(track, buttons));
  }

  drawRuler() {
    const least = (this.length * TICK_PIXELS) / (this.ruler.offsetWidth || 1);
    const step = TICK_STEPS.find((seconds) => seconds >= least) ?? Math.ceil(least / 3600) * 3600;
    const ticks = Array.from({ length: Math.floor((this.length - least / 2) / step) + 1 }, (_, n) => n * step);
    show(this.ruler, ticks.map((at) =>
      el("span", { style: `--left:${(100 * at) / this.length}%` }, this.call.timed ? clock(at) : count(at))));
  }

  zoomBy(factor) {
    this.zoom = Math.min(Math.max(this.zoom * factor, 1), MOST_ZOOM);
    this.sheet.style.setProperty("--zoom", this.zoom);
    this.reveal(this.at ?? 0, true);
  }

  reveal(at, centre) {
    this.at = at;
    if (this.zoom === 1) return;
    const x = (at / this.length) * this.ruler.offsetWidth;
    const visible = this.node.clientWidth - this.ruler.offsetLeft;
    const hidden = x < this.node.scrollLeft || x > this.node.scrollLeft + visible;
    if (centre || hidden) this.node.scrollLeft = x - visible / (centre ? 2 : 8);
  }

  showTime(seconds) {
    this.playhead.style.setProperty("--left", `${(100 * seconds) / this.length}%`);
    this.reveal(seconds);
  }

  select(moment) {
    this.sheet.querySelector("[aria-current]")?.removeAttribute("aria-current");
    moment.button?.setAttribute("aria-current", "true");
    this.band.hidden = !moment.span;
    if (!moment.span) return;
    this.band.style.cssText = this.place(moment.span);
    this.reveal(moment.span[0]);
  }
}

function momentOf(message, label) {
  return { span: message.span, message, label };
}
