// The alerts, the queue, and what was given up on.

function failingNow({ failing }) {
  return failing.length > 0 && el("section", { class: "card verdict missed" },
    el("div", null,
      el("h1", null, el("span", { "aria-hidden": "true" }, STATES.missed[0]), `${count(failing.length, "rule")} failing`),
      el("ul", null, failing.map((alert) =>
        el("li", null, el("b", null, instant(alert.at)), " ", el("a", { href: alert.link }, signs(alert.text)))))));
}

class Status {
  node = el("main", { class: "overview status" });

  async open() {
    const status = await ask("v1/status");
    const section = (title, headings, rows, none) => el("section", null, el("h2", null, title),
      rows.length === 0 ? el("p", { class: "quiet" }, none) : el("div", { class: "card scroller" }, el("table", null,
        el("thead", null, el("tr", null, headings.map((name) => el("th", { scope: "col" }, name)))),
        el("tbody", null, rows.map((cells) => el("tr", null, cells.map((cell) => el("td", null, cell))))))));
    const alerts = status.alerts.map(({ at, failing, text, link: href, delivery }) => [
      instant(at), failing ? badge("missed", "Failing") : badge("passed", "Recovered"),
      el("a", { href: href || link("trends") }, signs(text)), delivery]);
    const problems = status.problems.map(({ id, received_at: at, problem, given_up: givenUp }) => [
      instant(at), givenUp ? badge("missed", "Given up") : badge("failed", "Retrying"),
      problem, el("a", { href: link("call", {}, id) }, id)]);
    const queue = [
      status.waiting
        ? `Waiting for a score: ${count(status.waiting, "call")}, the first for ${clock(status.waiting_seconds)}.`
        : "Scoring is up to date.",
      status.rescoring > 0 && ` Waiting to be scored again: ${count(status.rescoring, "call")}.`,
    ];
    show(this.node,
      failingNow(status),
      section("Alerts", ["Time", "State", "Rule", "Webhook"], alerts, "No rule has failed."),
      el("section", null, el("h2", null, "Queue"), el("p", { class: "quiet" }, queue)),
      section("Calls that could not be fetched or scored", ["Arrived", "State", "Cause", "Call"], problems, "There are none."));
  }
}
