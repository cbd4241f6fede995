// One metric over time: a line for each group, and below them how many calls were measured.

const CHART = { width: 520, left: 46, right: 10, top: 16, bottom: 140, base: 172, height: 192 };
const DAY = 86400;

function groupName({ value }) {
  return value === null ? "(others)" : value || "(none)";
}

// Round numbers that span the values.
function scaleOf(values, isShare) {
  let [low, high] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
  if (isShare) [low, high] = [Math.min(low, 0.9), 1];
  else if (low === high) [low, high] = [Math.min(low, 0), Math.max(high, 0) || Number(low === 0)];
  const least = high / 4 - low / 4;
  const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(least))).find((n) => n >= least) || 1;
  const first = Math.floor(low / step + 1e-9);
  const steps = Math.min(Math.max(Math.ceil(high / step - 1e-9) - first, 1), 6);
  return Array.from({ length: steps + 1 }, (_, n) => +((first + n) * step).toPrecision(12));
}

function timeTicks({ from, step }, steps) {
  const spacings = [300, 900, 3600, 3 * 3600, 6 * 3600, DAY, 2 * DAY, 7 * DAY, 14 * DAY];
  const spacing = spacings.find((each) => each >= step * steps / 7.5) ?? Math.ceil(steps / 5) * step;
  const ticks = [];
  for (let time = Math.ceil(from / spacing) * spacing; time < from + step * steps; time += spacing) {
    const parts = time % DAY ? { hour: "2-digit", minute: "2-digit" } : { day: "numeric", month: "short" };
    ticks.push([(time - from) / step, instant(time, parts)]);
  }
  return ticks;
}

// `callsOf(line, step)` gives the address of a point's calls, and `say` is told what a point holds.
function chart(metric, trends, callsOf, say) {
  const { width, left, right, top, bottom, base, height } = CHART;
  const steps = trends.groups[0].calls.length;
  const column = (width - left - right) / steps;
  const x = (step) => left + step * column;
  const values = metric.lines.flatMap((line) => line.values).filter((value) => value !== null);
  const scale = scaleOf([...values, ...metric.limits], metric.is_share);
  const y = (value) => bottom - (bottom - top) * (value - scale[0]) / (scale.at(-1) - scale[0]);
  const across = (at, kind) => svg("line", { class: kind, x1: left, x2: width - right, y1: at, y2: at });
  const tickText = (value) => metric.is_share
    ? `${+(value * 100).toPrecision(6)}%` : value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 4 });

  // Lines for labels all repeat their group's counts.
  const counted = metric.lines.filter((line) => line.label === metric.lines[0].label);
  const total = (key, step) => counted.reduce((sum, line) => sum + line[key][step], 0);
  const all = Array.from({ length: steps }, (_, step) => ["measured", "failed", "skipped"].map((key) => total(key, step)));
  const most = Math.max(1, ...all.map(([measured, failed, skipped]) => measured + failed + skipped));
  const bars = all.map((counts, step) => {
    let level = base;
    const [measured, failed, skipped] = counts.map((number) => count(number));
    const words = `${instant(trends.from + step * trends.step)}: ${measured} measured, ${failed} failed, ${skipped} skipped`;
    return svg("a", { href: callsOf(null, step), tabindex: -1, "aria-label": words, onpointerenter: () => say(words) },
      counts.map((number, kind) => {
        const size = Math.max(22 * number / most, 1);
        return number > 0 && svg("rect", {
          class: `volume ${["", "failed", "skipped"][kind]}`, x: x(step) + 0.5, width: Math.max(column - 1, 0.5), y: (level -= size), height: size,
        });
      }));
  });

  const points = [];
  const lines = metric.lines.map((line, index) => {
    const name = line.label ?? (trends.groups.length > 1 ? groupName(trends.groups[line.group]) : "");
    let path = "";
    const own = line.values.map((value, step) => {
      if (value === null) return null;
      const [cx, cy] = [x(step + 0.5), y(value)];
      path += `${(line.values[step - 1] ?? null) === null ? "M" : "L"}${cx} ${cy}`;
      const counts = ["measured", "missed", "failed", "skipped"].filter((key) => line[key][step]);
      const words = [instant(trends.from + step * trends.step), name, line.words[step],
        counts.map((key) => `${count(line[key][step])} ${key}`).join(", ")].filter(Boolean).join(" · ");
      const tell = () => say(words);
      return svg("a", { class: "point", href: callsOf(line, step), "aria-label": words, onpointerenter: tell, onfocus: tell },
        svg("circle", { class: "reach", cx, cy, r: Math.min(Math.max(column / 2, 4), 9) }), svg("circle", { cx, cy, r: 2.4 }));
    }).filter(Boolean);
    points.push(...own);
    return svg("g", { class: `series series-${index}` }, svg("path", { d: path }), own);
  });

  const changes = metric.changes.map(({ step, what }) => {
    const words = `${instant(trends.from + step * trends.step)}: a new ${what.join(", ")}`;
    return svg("g", { class: "change", onpointerenter: () => say(words) }, svg("title", null, words),
      svg("line", { x1: x(step), x2: x(step), y1: top - 4, y2: base }),
      svg("text", { x: x(step), y: top - 7, "text-anchor": step > steps * 0.85 ? "end" : "middle" },
        metric.changes.length > 3 ? "▾" : `new ${what[0]}`));
  });

  return rove(svg("svg", { class: "trend", viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": `${metric.name} over time` },
    scale.map((value) => [across(y(value), "rule"), svg("text", { x: left - 6, y: y(value) + 3, "text-anchor": "end" }, tickText(value))]),
    svg("text", { x: left - 6, y: base - 2, "text-anchor": "end" }, "calls"), across(base, "rule"),
    timeTicks(trends, steps).map(([step, text]) =>
      svg("text", { x: x(step), y: base + 14, "text-anchor": step > steps * 0.95 ? "end" : "middle" }, text)),
    metric.limits.map((limit) => across(y(limit), "limit")), bars, changes, lines), points);
}
