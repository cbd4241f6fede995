// The view of one conversation: it loads the conversation, and steps to its neighbours.

const FACTS_IN_A_LINE = 8;
const SHORT_FACT = 48;

class CallPage {
  node = el("main", { class: "call-page" });

  // `list` names the view that holds the table. `resultControls(result, conversation)` may give
  // elements to show under a result.
  constructor(source, { list, resultControls }) {
    Object.assign(this, { source, list, resultControls });
  }

  async open(query, id) {
    const visit = (this.visit = {});
    const conversation = await this.source.call(id);
    // Where there is no audio, the reason stands in for it.
    const clip = conversation.hasRecording
      ? await this.source.audio(id).catch((error) => ({ missing: error.message }))
      : { missing: "No recording." };
    const neighbours = await this.source.neighbours?.(id, query);
    if (visit !== this.visit) return;
    const onPage = (position) => ({ ...query, page: pageParameter(Math.floor(position / PAGE_ROWS)) });
    const { previous, next, position } = neighbours ?? {};
    this.links = {
      Escape: link(this.list, query),
      k: previous !== undefined && link("call", onPage(position - 1), previous),
      j: next !== undefined && link("call", onPage(position + 1), next),
    };
    const pattern = searchPattern(query.search);
    this.call = new Call(conversation, clip, pattern, (result) => this.resultControls?.(result, conversation));
    show(this.node,
      el("div", { class: "findings-side" }, this.heading(conversation, neighbours, pattern), this.call.nodes),
      this.call.transcript.node);
    scrollTo(0, 0);
    this.node.querySelector("h1").focus();
    this.call.transcript.nextHit(1);
  }

  close() {
    this.call?.player?.close();
    [this.visit, this.call] = [];
    show(this.node);
  }

  key({ key, target }) {
    if (!this.call) return false;
    const { player, transcript } = this.call;
    if (this.links[key]) location.hash = this.links[key];
    else if (key === "n" || key === "N") transcript.nextHit(key === "n" ? 1 : -1);
    else if (key === " " && player && !target.matches("button:not(.moment), summary, select")) player.toggle();
    else return false;
    return true;
  }

  heading({ id, source, metadata, results, note }, neighbours, pattern) {
    const step = (words, key) =>
      button({ disabled: !this.links[key], title: `Key: ${key}`, onclick: () => this.key({ key }) }, words);
    return el("header", { class: "call-heading" },
      el("nav", { class: "controls" },
        el("a", { href: this.links.Escape }, "← Back"),
        el("h1", { tabindex: -1 }, id), outcomeBadges(results.map((result) => result.state)),
        neighbours?.total > 1 && el("span", { class: "controls steps" },
          el("span", { class: "quiet" }, `${count(neighbours.position + 1)} of ${count(neighbours.total)}`),
          step("Previous", "k"), step("Next", "j"))),
      facts(source ? [["source", source], ...metadata] : metadata, pattern),
      note && notice(note));
  }
}

// A few short facts in a line, and the rest in a list that opens.
function facts(pairs, pattern) {
  const line = pairs.filter(([key, value]) => value && key.length + value.length <= SHORT_FACT).slice(0, FACTS_IN_A_LINE);
  const rest = pairs.filter((pair) => !line.includes(pair));
  const fact = ([key, value]) => [el("dt", null, key), el("dd", null, marked(value, hitMarks(value, pattern)))];
  return [
    el("dl", { class: "facts" }, line.map((pair) => el("div", null, fact(pair)))),
    rest.length > 0 && el("details", { class: "metadata", open: rest.some(([, value]) => pattern?.test(value)) },
      el("summary", null, count(rest.length, line.length ? "more field" : "field")),
      el("dl", { class: "tree" }, rest.map(fact))),
  ];
}
