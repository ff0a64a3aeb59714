// One numeric column of a table: a bar for each row, or a line where the rows are many.

import { fill, h, svg } from "./dom.js";
import { plain } from "./json.js";

const MAX_BARS = 30;
const [WIDTH, HEIGHT] = [600, 160];

export function chart(columns, numeric) {
  const labels = columns.find((name) => !numeric.includes(name)) ?? (numeric[1] && numeric[0]);
  const picker = h(
    "select",
    { "aria-label": "Column to chart" },
    numeric.map((name) => new Option(name, name)),
  );
  picker.value =
    numeric.find((name) => name !== labels && !/(^|_)id$/i.test(name)) ?? numeric.at(-1);
  const area = h("div");

  function draw(rows) {
    picker.onchange = () => draw(rows);
    const points = rows
      .map((row, index) => {
        const exact = row.get(picker.value) ?? NaN;
        return { label: labels ? row.get(labels) : index + 1, exact, value: Number(exact) };
      })
      .filter((point) => Number.isFinite(point.value));
    fill(area, points.length > MAX_BARS ? line(points, picker.value) : bars(points));
  }

  return { node: h(".chart", h("div", picker, labels && h("small", ` by ${labels}`)), area), draw };
}

function bars(points) {
  const values = points.map((point) => point.value);
  const low = Math.min(0, ...values);
  const span = Math.max(0, ...values) - low || 1;
  return h(
    ".bars",
    points.map(({ label, exact, value }) => {
      const bar = h("i");
      bar.style.marginLeft = `${((Math.min(value, 0) - low) / span) * 100}%`;
      bar.style.width = `${(Math.abs(value) / span) * 100}%`;
      return [h("span", plain(label)), h("div", bar), h("b", String(exact))];
    }),
  );
}

const extremes = (points) => [
  points.reduce((least, point) => (point.value < least.value ? point : least)),
  points.reduce((most, point) => (point.value > most.value ? point : most)),
];

function line(points, name) {
  const [low, high] = extremes(points);
  const step = Math.ceil(points.length / WIDTH);
  const path = [];
  // Drawing both extremes of each step keeps a spike from vanishing among many rows.
  for (let at = 0; at < points.length; at += step) {
    for (const { value } of extremes(points.slice(at, at + step))) {
      const height = (value - low.value) / (high.value - low.value || 1);
      path.push(`${(at / (points.length - 1)) * WIDTH},${(1 - height) * HEIGHT}`);
    }
  }
  const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img" };
  const label = `${name}, from ${low.exact} to ${high.exact}`;
  const ends = (kind, ...values) =>
    h(
      kind,
      values.map((value) => h("small", plain(value))),
    );
  return h(
    ".line",
    ends(".y", high.exact, low.exact),
    svg("svg", { ...frame, "aria-label": label }, svg("polyline", { points: path.join(" ") })),
    ends(".x", points[0].label, points.at(-1).label),
  );
}
