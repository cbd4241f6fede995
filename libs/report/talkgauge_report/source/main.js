// Starts the report.

const run = JSON.parse(block("run"));
const source = new EmbeddedSource(run);
const written = new Date(run.written).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });
show(document.getElementById("about"), [written, ...run.versions.map((v) => `v${v}`)].join(" · "));
themeSwitch(document.getElementById("theme"));
if (!location.hash && run.conversations === 1 && run.rows.length === 1 && !run.faults.length) {
  history.replaceState(null, "", link("call", {}, run.rows[0].id));
}
route({ overview: new Overview(run, source), call: new CallPage(source, { list: "overview" }) });
