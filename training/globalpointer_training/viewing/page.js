// The list of texts, with its filters. drawing.js draws each.
"use strict";

const PAGE_SIZE = 50, PAGE_MARKS = 2000;
const ERRORS = { missed: "missed", false_hit: "false hit", wrong_type: "wrong type", wrong_boundary: "wrong boundary" };
const CHANGES = {
  fixed: "fixed", broken: "broken", wrong_removed: "wrong predictions removed", wrong_added: "wrong predictions added",
};
const { title, mode, documents } = JSON.parse(document.getElementById("data").textContent);
if (documents.some((item) => item.arrows.length)) ERRORS.wrong_relation = "wrong relation";
const KINDS = {
  entities: {},
  errors: { errors: "all errors", ...ERRORS },
  against: { ...CHANGES, errors: "all errors", ...ERRORS },
  audit: { add: "add", remove: "remove", relabel: "relabel", move: "move" },
};

const [header, main, type, kind, order, search, count, more] =
  ["header", "main", "#type", "#kind", "#order", "#search", "#count", "#more"].map((name) => document.querySelector(name));
const controls = [type, kind, order, search];
const labels = [...new Set(documents.flatMap((item) => item.marks.map((mark) => mark.label)))].sort();
const hues = huesOf(labels);
let chosen = [], drawn = [], query = "", lit = new Set();

const thousands = (number) => number.toLocaleString("en");
const isOfType = (mark) => !type.value || mark.label === type.value;
const isOfKind = (finding, name) => !name || finding.kind === name || (name === "errors" && finding.kind in ERRORS);
const isFound = (item) => !query || (item.folded ??= `${fold(item.text)}\n${fold(item.id)}`).includes(query);

// A finding is of a type if either of its marks is, and then both are shown.
function findingsOfType({ findings, marks }) {
  return findings.filter((finding) => finding.marks.some((index) => isOfType(marks[index])));
}

function choose() {
  query = fold(search.value).trim();
  const found = documents.filter(isFound).map((item) => ({ item, findings: findingsOfType(item) }));
  const findings = found.flatMap((row) => row.findings);
  for (const option of [...kind.options].slice(1)) {
    const total = findings.filter((finding) => isOfKind(finding, option.value)).length;
    option.text = `${KINDS[mode][option.value]} (${thousands(total)})`;
  }
  chosen = found.map(narrow).filter((row) => row.marks.length || !(type.value || kind.value));
  if (order.value !== "file") chosen.sort((one, other) => other.rank - one.rank);
  count.textContent = `${thousands(chosen.length)} of ${thousands(documents.length)} texts`;
  main.replaceChildren();
  hits.clear();
  [drawn, lit] = [[], new Set()];
  showMore();
  scrollTo(0, 0);
}

// A text with the marks that pass the filters, and the rank of its first finding.
function narrow({ item, findings }) {
  const kept = findings.filter((finding) => isOfKind(finding, kind.value));
  const marks = kept.flatMap((finding) => finding.marks.map((index) => item.marks[index]));
  const rank = kept.reduce((best, finding) => Math.max(best, finding.rank), 0);
  return { item, rank, marks: kind.value ? marks : marks.concat(item.marks.filter(isOfType)) };
}

function showMore() {
  const views = [];
  let budget = PAGE_MARKS;
  for (const { item, marks } of chosen.slice(drawn.length, drawn.length + PAGE_SIZE)) {
    if (budget < 0) break;
    budget -= item.marks.length;
    for (const mark of marks) lit.add(mark);
    const view = makeView(item), id = element("bdi", "", item.id);
    const place = element("div", "place", element("bdi", "", item.place), item.id && " · id ", id);
    main.append(element("article", "", place, view.sheet));
    for (const node of [view.text, id]) highlight(node.firstChild, query);
    views.push(view);
  }
  drawn.push(...views);
  more.hidden = drawn.length === chosen.length;
  draw(views, hues, (mark) => lit.has(mark));
}

// The filters live in the URL. A search is one step of the history, however many keys it took.
function writeUrl({ target }) {
  if (window !== top) return;  // In a notebook, the history is not ours.
  const url = new URL(location), set = controls.filter((control) => control.isConnected && control.value);
  url.hash = new URLSearchParams(set.map((control) => [control.id, control.value]));
  history[target === search && history.state === search.id ? "replaceState" : "pushState"](target.id, "", url);
}

function readUrl() {
  const values = new URLSearchParams(location.hash.slice(1));
  for (const control of controls) {
    control.value = values.get(control.id) ?? "";
    if (control.selectedIndex === -1) control.selectedIndex = 0;
  }
  choose();
}

// The text that is being read, and how much of it has gone under the header.
function readingPlace() {
  const edge = header.getBoundingClientRect().bottom;
  const article = [...main.children].find((node) => node.getBoundingClientRect().bottom > edge + 1);
  if (!article || !scrollY) return null;
  const { top, height } = article.getBoundingClientRect();
  return { article, share: (edge - top) / height };
}

function returnTo({ article, share }) {
  const { top, height } = article.getBoundingClientRect();
  scrollBy(0, top + share * height - header.getBoundingClientRect().bottom);
}

document.title = document.querySelector("h1").textContent = title;
for (const node of document.querySelectorAll("[data-modes]")) {
  if (!node.dataset.modes.includes(mode)) node.remove();
}
for (const label of labels) type.add(new Option(label, label));
for (const [value, name] of [["", "everything"], ...Object.entries(KINDS[mode])]) kind.add(new Option(name, value));
header.addEventListener("input", (event) => (writeUrl(event), choose()));
more.addEventListener("click", showMore);
addEventListener("popstate", readUrl);
readUrl();

// By the time that a resize is reported the texts have moved, so the reader's place is noted beforehand.
let drawnWidth = main.offsetWidth, reading = null;
addEventListener("scroll", () => {
  if (main.offsetWidth === drawnWidth) reading = readingPlace();
});
new ResizeObserver(() => requestAnimationFrame(() => {
  if (main.offsetWidth === drawnWidth) return;
  draw(drawn, hues, (mark) => lit.has(mark));
  drawnWidth = main.offsetWidth;
  if (reading?.article.isConnected) returnTo(reading);
})).observe(main);
