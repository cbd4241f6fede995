// Starts the monitor's pages.

function markView() {
  const { view } = address();
  for (const each of document.querySelectorAll("#views a")) {
    each.setAttribute("aria-current", each.hash === link({ "": "trends", call: "calls" }[view] ?? view) ? "page" : "false");
  }
}

const source = new MonitorSource();
themeSwitch(document.getElementById("theme"));
addEventListener("hashchange", markView);
markView();
route({
  trends: new Trends(),
  calls: new CallList(source),
  call: new CallPage(source, { list: "calls", resultControls: review }),
  status: new Status(),
});
