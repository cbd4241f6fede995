// Ties one conversation's player, timeline, results and transcript together.
// A moment is anything that can be chosen: a finding, a message or an event. It may have a `span`
// on the timeline's axis, and the `message` that it belongs to.

const LONGEST_LABEL = 200;

class Call {
  constructor(conversation, clip, pattern, controls) {
    const audible = !clip.missing;
    this.read(conversation, audible);
    this.timeline = new Timeline(this, audible ? clip : null);
    this.transcript = new Transcript(this, conversation.transcribedBy, pattern);
    this.player = audible ? new Player(clip, (seconds, freely) => this.heard(seconds, freely)) : null;
    const hint = `Choose a finding to ${audible ? "hear it and " : ""}see its message.`;
    this.caption = el("p", { class: "caption", role: "status" }, this.findings.length > 0 && hint);
    const zoom = (factor, label, sign) =>
      button({ "aria-label": label, title: label, onclick: () => this.timeline.zoomBy(factor) }, sign);
    this.nodes = [
      el("section", { class: "card", "aria-label": "Timeline" },
        el("div", { class: "transport" },
          audible ? el("div", { class: "player" }, this.player.nodes) : el("span", { class: "quiet" }, clip.missing),
          zoom(0.5, "Zoom out", "−"), zoom(2, "Zoom in", "+")),
        this.timeline.node, this.caption),
      el("section", { class: "card results", "aria-label": "Results" },
        this.results.map((result) => resultItem(result, this, controls(result)))),
    ];
  }

  read({ messages, events, results }, audible) {
    const timedSpan = ({ start_seconds: start, end_seconds: end }) =>
      start === undefined ? null : [start, Math.max(end ?? start, start)];
    const order = Object.keys(STATES);
    this.results = results.toSorted((a, b) => order.indexOf(a.state) - order.indexOf(b.state));
    this.findings = this.results.flatMap((result) => result.findings);
    this.messages = messages;
    // Calls from a trace are among the messages, but have no index, and findings do not count them.
    const numbered = messages.filter((message) => !message.traced);
    numbered.forEach((message, index) => (message.index = index));
    this.timed = audible || [...(numbered.length ? numbered : messages), ...this.findings].some(timedSpan);
    let latest = null;
    messages.forEach((message, position) => {
      message.position = position;
      // A message without a time, such as a tool call, comes just after the one before it.
      message.span = this.timed ? timedSpan(message) ?? latest : [position, position + 1];
      latest = message.span && [message.span[1], message.span[1]];
      for (const call of message.tool_calls ?? []) {
        const answer = message.traced ? messages[position + 1] : numbered[call.result_index];
        if (answer?.role === "tool") [call.answer, answer.caller] = [answer, message];
      }
    });
    this.events = events.map((event) => ({
      span: this.timed ? timedSpan(event) : null, label: `${event.name} ${event.attributes}`.trim(),
    }));
    for (const result of results) {
      for (const finding of result.findings) {
        finding.result = result;
        finding.message = numbered[finding.message_index];
        finding.span = timedSpan(finding) ?? finding.message?.span;
      }
    }
    const callsByStart = new Map(messages.filter((m) => m.tool_calls && !m.content).map((m) => [m.start_seconds, m]));
    callsByStart.delete(undefined);
    // A finding that begins just when a tool call does, and names no speaker, is about that call.
    for (const finding of this.findings) if (!finding.role) finding.message ??= callsByStart.get(finding.start_seconds);
  }

  describe({ span, message, number, label }) {
    const times = this.timed && span && [...new Set(span.map((at) => clock(at, 1)))].join("–");
    const place = times || (message?.index !== undefined && `message ${message.index}`);
    const words = label?.length > LONGEST_LABEL ? `${label.slice(0, LONGEST_LABEL).toWellFormed()}…` : label;
    return [place, number, words].filter(Boolean).join(" · ");
  }

  choose(moment, name) {
    this.timeline.select(moment);
    show(this.caption, el("b", null, name), " ", this.describe(moment));
    this.transcript.choose(moment.message ? messagesOf(moment) : [this.nearest(moment)].filter(Boolean));
    if (moment.span) this.player?.playMoment(...moment.span);
  }

  // The message that a moment overlaps most or lies closest to, of its speaker if it has one.
  nearest({ span, role }) {
    if (!span) return undefined;
    const speech = this.messages.filter((message) => message.start_seconds !== undefined && isSpeech(message));
    const own = speech.filter((message) => message.role === role);
    let [best, most] = [undefined, -Infinity];
    for (const message of own.length ? own : speech) {
      const overlap = Math.min(message.span[1], span[1]) - Math.max(message.span[0], span[0]);
      if (overlap > most) [best, most] = [message, overlap];
    }
    return best;
  }

  heard(seconds, freely) {
    this.timeline.showTime(seconds);
    const spoken = this.messages.findLast((m) =>
      isSpeech(m) && m.start_seconds <= seconds && seconds <= (m.end_seconds ?? Infinity));
    this.transcript.follow(spoken, freely);
  }
}

function isSpeech({ role, content }) {
  return Boolean(content) && (role === "agent" || role === "user" || role === "unknown");
}

// A moment's message. A tool call and its result go together.
function messagesOf({ message, label = "" }) {
  if (message.caller) return [message.caller, message];
  const calls = message.tool_calls ?? [];
  const named = calls.filter(({ name, answer }) => label && (label.includes(name) || answer?.content?.includes(label)));
  const meant = named.length || message.content ? named : calls.length === 1 ? calls : [];
  return [message, ...meant.map((call) => call.answer).filter(Boolean)];
}
