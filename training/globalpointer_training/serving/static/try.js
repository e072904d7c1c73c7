// Shows the answer for whatever is typed: drawn by drawing.js, as a table of all its keys, and as it came.
const SIGN_OF_WAITING = 300, FIRST_RETRY = 1000, LAST_RETRY = 4000;  // In milliseconds.
const [input, key, keyBox, count, failure, waiting, main] =
  ["#text", "#key", "#key-box", "#count", "#error", "#waiting", "main"].map((selector) => document.querySelector(selector));
const boxes = [...document.querySelectorAll(".beside input")];  // For a market and a context.
const labels = new Set();  // In the order of their first sight, so that a type keeps its colour.
let asking, views = [], showsJson = false;

async function update() {
  asking?.abort();  // The server then drops the older text.
  const { signal } = asking = new AbortController(), text = input.value;
  const beside = Object.fromEntries(boxes.map((box) => [box.name, box.value.toWellFormed()]));
  main.ariaBusy = "true";
  const slow = setTimeout(() => signal.aborted || clear(failure.textContent, "Waiting for the server…"), SIGN_OF_WAITING);
  for (let pause = FIRST_RETRY; !signal.aborted; pause = Math.min(2 * pause, LAST_RETRY)) {
    try {
      const answer = await ask(text, beside, key.value, signal);
      if (!signal.aborted) show(text, answer);
      break;
    } catch (trouble) {
      clearTimeout(slow);
      if (signal.aborted) break;
      complain(trouble);
      if (!trouble.passes) break;
      await new Promise((resume) => setTimeout(resume, pause));
    }
  }
  clearTimeout(slow);
}

function clear(error = "", status = "") {
  views = [];
  main.replaceChildren();
  main.ariaBusy = String(Boolean(status));
  [count.textContent, failure.textContent, waiting.textContent] = ["", error, status];
}

function complain({ message, passes, concernsKey }) {
  clear(message, passes ? "Trying again…" : "");
  key.ariaInvalid = String(Boolean(concernsKey));
  if (concernsKey) keyBox.hidden = false;
}

function show(text, answer) {
  clear();
  key.ariaInvalid = "false";
  if (!text) return;
  const { entities, ...ofText } = answer;
  const marks = entities.map(({ entity_group, score, word, start, end, relations, ...details }) => (
    { label: entity_group, score, start, end, details }
  ));
  for (const { label } of marks) labels.add(label);
  views = [makeView({ text, marks, arrows: entities.flatMap((entity) => entity.relations ?? []) })];
  count.textContent = `${marks.length} ${marks.length === 1 ? "entity" : "entities"}`;
  main.append(views[0].sheet, table([ofText]), table(entities), asJson(answer));
  redraw();
}

// A column for every key that any row has.
function table(rows) {
  const keys = [...new Set(rows.flatMap(Object.keys))], node = element("table", "");
  if (!keys.length) return "";
  node.append(element("tr", "", ...keys.map((name) => element("th", "", name))));
  for (const row of rows) {
    node.append(element("tr", "", ...keys.map((name) => element("td", "", element("bdi", "", inWords(row[name]))))));
  }
  return element("div", "facts", node);
}

function inWords(value) {
  if (value === undefined) return "";
  if (value === null) return "–";
  if (typeof value === "number" && !Number.isInteger(value) && Math.abs(value) < 1) return String(Number(value.toPrecision(4)));
  if (Array.isArray(value)) return value.map(inWords).join("\n");
  if (typeof value === "object") return Object.entries(value).map(([name, inner]) => `${name}: ${inWords(inner)}`).join(", ");
  return String(value);
}

function asJson(answer) {
  const node = element("details", "", element("summary", "", "The answer as JSON"), element("pre", "", JSON.stringify(answer, null, 2)));
  node.open = showsJson;
  node.addEventListener("toggle", () => showsJson = node.open);
  return node;
}

function redraw() {
  draw(views, huesOf([...labels]));
}

// The text and the key are kept for as long as the tab is, so that Back and a reload bring the result back.
function withStorage(use) {
  try {
    for (const field of [input, key, ...boxes]) use(field, `${location.pathname}#${field.id || field.name}`);
  } catch {}  // The browser may forbid storage, or the text may be too long for it.
}

for (const field of [input, key, ...boxes]) field.addEventListener("input", update);
addEventListener("resize", redraw);
addEventListener("pagehide", () => withStorage((field, name) => sessionStorage.setItem(name, field.value)));
addEventListener("pageshow", () => {
  withStorage((field, name) => field.value ||= sessionStorage.getItem(name) ?? "");
  if (key.value) keyBox.hidden = false;
  update();
});
