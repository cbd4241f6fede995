// What every page has: an address that names a view, keys, and a theme.

// The parts of `#view/id?key=value`.
function address() {
  const [, view, id, search] = location.hash.match(/^#?([^/?]*)(?:\/([^?]*))?(?:\?(.*))?$/);
  const query = Object.fromEntries(new URLSearchParams(search));
  // Unlike decodeURIComponent, this does not throw on a link that was cut short.
  return { view, query, id: id && new URLSearchParams(`id=${id.replace(/[+&]/g, encodeURIComponent)}`).get("id") };
}

function link(view, query = {}, id = undefined) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value !== undefined)));
  return `#${view}${id === undefined ? "" : `/${encodeURIComponent(id)}`}${search && `?${search}`}`;
}

// Shows whichever of `views` the address names, or the first if it names none.
// A view has a `node` and `open(query, id, previousAddress)`. It may have `close()`, and
// `key(event)`, which says whether it used the key.
function route(views) {
  const [home] = Object.keys(views);
  const problem = { node: el("main", { class: "overview" }) };
  let [current, latest] = [];
  const display = (view) => {
    current?.close?.();
    current = view;
    for (const other of [...Object.values(views), problem]) other.node.hidden = other !== view;
  };
  const go = async () => {
    const [previous, here] = [latest, (latest = address())];
    const name = here.view || home;
    try {
      if (!Object.hasOwn(views, name)) throw new Error("This link leads to nothing on this page.");
      display(views[name]);
      await current.open(here.query, here.id, previous);
    } catch (error) {
      if (latest !== here) return;
      show(problem.node, notice(error.message, " ", el("a", { href: link(home) }, "Go to the start.")));
      display(problem);
    }
  };
  document.body.append(...Object.values(views).map((view) => view.node), problem.node);
  addEventListener("hashchange", go);
  addEventListener("keydown", (event) => {
    const typing = event.target.matches("textarea, input:not([type=range])");
    if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
    if (current.key?.(event)) event.preventDefault();
  });
  return go();
}

// Makes `control` switch between light and dark, and remembers the choice.
function themeSwitch(control) {
  const { style } = document.documentElement;
  const withStorage = (action) => {
    try {
      action(localStorage);
    } catch {
      // A CI system may serve the page in a sandbox, which has no storage.
    }
  };
  withStorage((storage) => (style.colorScheme = storage.getItem("talkgauge-theme") ?? ""));
  control.addEventListener("click", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    style.colorScheme = (style.colorScheme || system) === "dark" ? "light" : "dark";
    withStorage((storage) => storage.setItem("talkgauge-theme", style.colorScheme));
  });
}
