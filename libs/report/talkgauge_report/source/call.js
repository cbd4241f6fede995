// One conversation: its player and timeline, its results, and its transcript.

const FINDINGS_LISTED = 100;

class Call {
  constructor(row, conversation, neighbours) {
    const clip = audioOf(row);
    this.read(row, conversation);
    this.timeline = new Timeline(this, this.timed ? clip : null);
    this.transcript = new Transcript(this);
    this.player = clip && new Player(clip, (seconds, freely) => this.heard(seconds, freely));
    const hint = `Choose a finding to ${clip ? "hear it and " : ""}see its message.`;
    this.caption = el("p", { class: "caption", role: "status" }, this.findings.length > 0 && hint);
    const silent = conversation.hasRecording ? row.noAudio ?? run.noAudio : "No recording.";
    const zoom = (factor, label, sign) =>
      button({ "aria-label": label, title: label, onclick: () => this.timeline.zoomBy(factor) }, sign);
    this.nodes = [
      el("div", { class: "findings-side" },
        callHeading(row, conversation, neighbours),
        conversation.note && el("p", { class: "notice" }, conversation.note),
        el("section", { class: "card", "aria-label": "Timeline" },
          el("div", { class: "transport" },
            this.player?.nodes ?? el("span", { class: "quiet" }, silent),
            zoom(0.5, "Zoom out", "−"), zoom(2, "Zoom in", "+")),
          this.timeline.node, this.caption),
        el("section", { class: "card results", "aria-label": "Results" },
          this.results.map((result) => this.resultItem(result)))),
      el("section", { class: "card transcript" },
        el("h2", null, "Transcript", el("small", { class: "quiet" }, count(this.messages.length, "message"))),
        this.transcript.node),
    ];
  }

  // Gives each message, event and finding a `span` on the timeline's axis, where it has one.
  read(row, { messages, events, results }) {
    const timedSpan = ({ start_seconds: start, end_seconds: end }) =>
      start === undefined ? null : [start, Math.max(end ?? start, start)];
    this.messages = messages;
    this.findings = results.flatMap((result) => result.timeline);
    this.timed = Boolean(row.audio) || [...messages, ...this.findings].some(timedSpan);
    let latest = null;
    messages.forEach((message, index) => {
      message.index = index;
      // A message without a time, such as a tool call, comes just after the one before it.
      message.span = this.timed ? timedSpan(message) ?? latest : [index, index + 1];
      latest = message.span && [message.span[1], message.span[1]];
    });
    this.events = events.map((event) => ({
      span: this.timed ? timedSpan(event) : null, label: `${event.name} ${event.attributes}`.trim(),
    }));
    const order = Object.keys(STATES);
    this.results = results.map((result) => {
      const column = run.metrics.findIndex((metric) => metric.name === result.name);
      const [state, value] = row.cells[column];
      Object.assign(result, { state, value, metric: run.metrics[column], findings: result.timeline });
      for (const finding of result.findings) {
        finding.result = result;
        finding.span = timedSpan(finding) ?? messages[finding.message_index]?.span;
      }
      return result;
    }).sort((a, b) => order.indexOf(a.state) - order.indexOf(b.state));
  }

  describe({ span, message_index: index, number, label }) {
    const times = this.timed && span && [...new Set(span.map((at) => clock(at, 1)))].join("–");
    const place = times || (index !== undefined && `message ${index}`);
    return [place, number, label].filter(Boolean).join(" · ");
  }

  choose(moment, name) {
    this.timeline.select(moment);
    show(this.caption, el("b", null, name), " ", this.describe(moment));
    this.transcript.highlight("chosen", moment.message_index ?? this.nearest(moment), true);
    if (moment.span) this.player?.playMoment(...moment.span);
  }

  // The message that a moment overlaps most or lies closest to, of its speaker if it has one.
  nearest({ span, role }) {
    if (!span) return undefined;
    const speech = this.messages.filter((m) => m.start_seconds !== undefined && m.content && m.role in SPEAKERS);
    const own = speech.filter((message) => message.role === role);
    let [best, most] = [undefined, -Infinity];
    for (const { index, span: [start, end] } of own.length ? own : speech) {
      const overlap = Math.min(end, span[1]) - Math.max(start, span[0]);
      if (overlap > most) [best, most] = [index, overlap];
    }
    return best;
  }

  heard(seconds, freely) {
    this.timeline.showTime(seconds);
    const spoken = this.messages.findLast((m) =>
      m.content && m.role in SPEAKERS && m.start_seconds <= seconds && seconds <= (m.end_seconds ?? Infinity));
    this.transcript.highlight("playing", spoken?.index, freely);
  }

  resultItem(result) {
    const { name, state, value, metric, why, code, details, model, findings } = result;
    const more = el("div", { class: "more" });
    const expand = () => more.firstChild || show(more,
      metric.description && el("p", { class: "quiet" }, metric.description),
      findings.length > 0 && this.findingList(result),
      details && tree(parseExactly(details)),
      (model || code) && tree({ ...(model && { model }), ...(code && { code }) }));
    const line = [
      badge(state), el("b", null, name), el("span", { class: "value" }, value),
      el("span", { class: "quiet" }, metric.target && `target ${signs(metric.target)}`),
      why && el("span", { class: "why" }, why),
    ];
    return findings.length || details || model || code || metric.description
      ? el("details", { class: "result", ontoggle: expand }, el("summary", { class: "line" }, line), more)
      : el("div", { class: "result" }, el("div", { class: "line" }, line));
  }

  findingList({ name, findings }) {
    const buttons = findings.slice(0, FINDINGS_LISTED).map((finding) =>
      button({ class: "chip", onclick: () => this.choose(finding, name) }, this.describe(finding)));
    const rest = findings.length - FINDINGS_LISTED;
    const list = el("div", { class: "chips", role: "toolbar", "aria-label": `Findings of ${name}` },
      buttons, rest > 0 && el("span", { class: "quiet" }, `and ${count(rest)} more`));
    return rove(list, buttons);
  }
}

function callHeading(row, { source, metadata }, { previous, next, position }) {
  const step = (other, words, key) => button(
    { disabled: !other, title: `Key: ${key}`, onclick: () => (location.hash = `#call-${other.index}`) }, words);
  return el("header", { class: "call-heading" },
    el("nav", { class: "controls" },
      el("a", { href: "#overview" }, "← Overview"),
      el("h1", { tabindex: -1 }, row.id), outcomeBadges(row),
      (previous || next) && [
        el("span", { class: "quiet position" }, position),
        step(previous, "Previous", "k"), step(next, "Next", "j")]),
    el("dl", { class: "facts" }, [["source", source], ...metadata].map(([key, value]) =>
      value && el("div", null, el("dt", null, key), el("dd", { title: value }, value)))));
}

// Any JSON value, as nested lists.
function tree(value) {
  if (typeof value === "number" && !Number.isInteger(value)) return String(+value.toPrecision(6));
  if (value === null || typeof value !== "object") return String(value);
  if (Array.isArray(value)) {
    const nested = value.some((item) => item && typeof item === "object");
    return nested ? value.map((item) => el("div", { class: "item" }, tree(item))) : value.map(tree).join(", ");
  }
  return el("dl", { class: "tree" }, Object.entries(value).map(([key, item]) =>
    [el("dt", null, key), el("dd", null, tree(item))]));
}
