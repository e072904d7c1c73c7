// The list of texts, with its filters. drawing.js draws each.
"use strict";

const PAGE_SIZE = 50, PAGE_MARKS = 2000;

const { title, documents } = JSON.parse(document.getElementById("data").textContent);
const [main, type, kind, order, search, count, more] =
  ["main", "#type", "#kind", "#order", "#search", "#count", "#more"].map((name) => document.querySelector(name));
const marks = documents.flatMap((item) => item.marks);
const labels = [...new Set(marks.map((mark) => mark.label))].sort();
const hues = huesOf(labels);
let chosen = [], drawn = [];

function matches(mark) {
  const isKind = !kind.value || mark.kind === kind.value || (kind.value === "errors" && mark.kind in ERRORS);
  return isKind && (!type.value || mark.label === type.value);
}

function choose() {
  const query = search.value.toLowerCase(), isFiltered = type.value || kind.value;
  chosen = documents
    .map((item, index) => ({ item, index, hits: item.marks.filter(matches) }))
    .filter(({ item, hits }) => (hits.length || !isFiltered) && item.text.toLowerCase().includes(query));
  if (order.value === "confidence") {
    for (const row of chosen) row.rank = row.hits.reduce((best, mark) => Math.max(best, mark.confidence ?? 0), 0);
    chosen.sort((one, other) => other.rank - one.rank);
  }
  count.textContent = `${chosen.length.toLocaleString("en")} of ${documents.length.toLocaleString("en")} texts`;
  main.replaceChildren();
  drawn = [];
  showMore();
}

function showMore() {
  const views = [];
  let budget = PAGE_MARKS;
  for (const { item, index } of chosen.slice(drawn.length, drawn.length + PAGE_SIZE)) {
    if (budget < 0) break;
    budget -= item.marks.length;
    const view = makeView(item);
    const place = element("div", "place", `${index + 1}${item.id && ` · ${item.id}`}`);
    main.append(element("article", "", place, view.sheet));
    views.push(view);
  }
  drawn.push(...views);
  more.hidden = drawn.length === chosen.length;
  draw(views, hues, matches);
}

document.title = document.querySelector("h1").textContent = title;
document.body.classList.toggle("has-verdicts", marks.some((mark) => mark.kind));
for (const label of labels) type.add(new Option(label, label));
kind.add(new Option("everything", ""));
kind.add(new Option("all errors", "errors"));
for (const [value, name] of Object.entries(ERRORS)) {
  const total = marks.filter((mark) => mark.kind === value && (value === "missed" || !mark.gold)).length;
  kind.add(new Option(`${name} (${total.toLocaleString("en")})`, value));
}
for (const control of [type, kind, order, search]) control.addEventListener("input", choose);
more.addEventListener("click", showMore);
choose();

let drawnWidth = main.offsetWidth;
new ResizeObserver(() => {
  if (main.offsetWidth === drawnWidth) return;
  drawnWidth = main.offsetWidth;
  requestAnimationFrame(() => draw(drawn, hues, matches));
}).observe(main);
