// The list of texts, a page at a time, and the history of what the reader did with it.
"use strict";

const PAGE_SIZE = 50, PAGE_MARKS = 2000, SAVE_DELAY = 150;
const data = JSON.parse(document.getElementById("data").textContent);
const [header, main, count, more] = ["header", "main", "#count", "#more"].map((name) => document.querySelector(name));
const types = distinct(data.documents.flatMap((item) => item.marks.map((mark) => mark.label))), hues = huesOf(types);
const ownsHistory = window === top;  // In a notebook, the history is not ours.
let filter, chosen = [], drawn = [], lit = new Set(), drawnWidth, reading = null, saving, nextFrame;

function choose() {
  filter = readControls();
  const rows = rowsFor(data, filter);
  countKinds(data, rows.flatMap((row) => row.findings));
  chosen = chooseRows(rows, filter);
  count.textContent = `${thousands(chosen.length)} of ${thousands(data.documents.length)} texts`;
  main.replaceChildren();
  clearHits();
  [drawn, lit, drawnWidth] = [[], new Set(), main.offsetWidth];
  showMore();
}

// The first of these rows or views, as many as can be drawn in a moment.
function onePageOf(rows) {
  let budget = PAGE_MARKS;
  return rows.slice(0, PAGE_SIZE).filter(({ item }) => {
    const hasRoom = budget >= 0;
    budget -= item.marks.length + item.arrows.length;
    return hasRoom;
  });
}

function showMore() {
  const views = onePageOf(chosen.slice(drawn.length)).map((row) => {
    for (const subject of row.lit) lit.add(subject);
    const view = makeView(row.item), id = element("bdi", "", row.item.id);
    view.article = main.appendChild(element("article", "", heading(row, id), view.sheet));
    for (const node of [id, view.text]) highlight(node.firstChild, filter.query);
    return view;
  });
  drawn.push(...views);
  more.hidden = drawn.length === chosen.length;
  drawViews(views);
}

function heading({ item, number }, id) {
  const node = element("div", "place", element("bdi", "", item.place));
  if (item.id) node.append(" · id ", id);
  if (data.market) node.append(" · market ", element("bdi", "", data.groups[data.market][number]));
  if (Number.isFinite(item.confidence)) node.append(` · confidence ${item.confidence.toFixed(2)}`);
  if (Number.isFinite(item.suspicion)) node.append(" · ", element("b", "", `suspicion ${item.suspicion.toFixed(2)}`));
  return node;
}

function drawViews(views) {
  draw(views, hues, { isLit: (subject) => lit.has(subject), isDrawn: (arrow) => isArrowDrawn(arrow, filter) });
  forgetRemovedHits();
  for (const view of views) {
    for (const label of view.layer.querySelectorAll(".relation > bdi")) highlight(label.firstChild, filter.query);
  }
}

// After a resize, each frame draws one page of texts anew, those nearest to the reader first.
// Until their turn, the others have no bars.
function followWidth() {
  const isResized = main.offsetWidth !== drawnWidth, here = reading?.index ?? 0;
  drawnWidth = main.offsetWidth;
  const waiting = [...drawn.entries()].filter(([, view]) => isResized || view.layer.hidden);
  if (!waiting.length) return;
  const nearestFirst = waiting.sort(([one], [other]) => Math.abs(one - here) - Math.abs(other - here)).map(([, view]) => view);
  const views = onePageOf(nearestFirst);
  for (const view of nearestFirst.slice(views.length)) view.layer.hidden = true;
  drawViews(views);
  returnTo(drawn, reading);
  nextFrame = requestAnimationFrame(followWidth);
}

// Each step of the history keeps the reader's place, for a reload and for Back.
function savePlace() {
  clearTimeout(saving);
  if (ownsHistory) history.replaceState({ ...history.state, place: readingPlace(drawn) }, "");
}

function restore() {
  clearTimeout(saving);
  setControls(data, location.hash);
  choose();
  goTo(history.state?.place);
}

// With no place to go to, that is the top, or the search's first hit.
function goTo(place) {
  // Texts below the place are drawn too, or the page might be too short to scroll that far.
  while (place && !more.hidden && drawn.length < place.index + PAGE_SIZE / 2) showMore();
  returnTo(drawn, place);
  if (!place) goToHit(1);
  reading = readingPlace(drawn);
}

// A search is one step of the history, however many keys it took.
function applyControl({ target }) {
  if (target === controls.key) offerValuesOfKey(data);
  const isSameSearch = target === controls.search && history.state?.control === target.id;
  savePlace();
  if (ownsHistory) history[isSameSearch ? "replaceState" : "pushState"]({ control: target.id }, "", controlsAsHash());
  // The switch for relations leaves the reader in the same text, if that is still listed.
  const place = target === controls.arrows && readingPlace(drawn), item = place && drawn[place.index].item;
  choose();
  const index = chosen.findIndex((row) => row.item === item);
  goTo(index < 0 ? null : { ...place, index });
}

document.title = document.querySelector("h1").textContent = data.title;
if (ownsHistory) history.scrollRestoration = "manual";
setUpControls(data, types);
restore();

header.addEventListener("input", applyControl);
addEventListener("popstate", restore);
addEventListener("beforeunload", savePlace);

controls.search.addEventListener("keydown", ({ key, shiftKey, isComposing }) => {
  if (key !== "Enter" || isComposing || !filter.query) return;
  if (goToHit(shiftKey ? -1 : 1) || shiftKey || more.hidden) return;
  showMore();
  goToHit(1);
});

// The keyboard goes on from the first new text, and not from the button, which is now below them all.
more.addEventListener("click", () => {
  const first = drawn.length;
  showMore();
  drawn[first].article.tabIndex = -1;
  drawn[first].article.focus({ preventScroll: true });
});

// By the time that a resize is reported the texts have moved, so the reader's place is noted beforehand.
addEventListener("scroll", () => {
  if (main.offsetWidth === drawnWidth) reading = readingPlace(drawn);
  clearTimeout(saving);
  saving = setTimeout(savePlace, SAVE_DELAY);
});
new ResizeObserver(() => {
  cancelAnimationFrame(nextFrame);
  nextFrame = requestAnimationFrame(followWidth);
}).observe(main);
