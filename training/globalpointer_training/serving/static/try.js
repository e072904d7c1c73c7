// Shows the answer for whatever is typed: drawn by drawing.js, as a table of all its keys, and as it came.
const SIGN_OF_WAITING = 300, FIRST_RETRY = 1000, LAST_RETRY = 4000, INFO_EVERY = 1000;  // In milliseconds.
const [input, key, keyBox, count, failure, waiting, rulesNotice, main] =
  ["#text", "#key", "#key-box", "#count", "#error", "#waiting", "#rules", "main"].map((selector) => document.querySelector(selector));
const boxes = Object.entries({ market: "Market ", context: "Context " }).map(([name, title]) => (
  element("label", "", title).appendChild(Object.assign(element("input", ""), { name, autocomplete: "off" }))
));
const labels = new Set();  // In the order of their first sight, so that a type keeps its colour.
let asking, views = [], showsJson = false, modelVersion, drawnWidth;

async function update() {
  asking?.abort();  // The server then drops the older text.
  const { signal } = asking = new AbortController(), text = input.value;
  const beside = Object.fromEntries(boxes.filter((box) => box.isConnected).map((box) => [box.name, box.value.toWellFormed()]));
  [failure.textContent, waiting.textContent, key.ariaInvalid] = ["", "", "false"];
  closeDetails();
  main.ariaBusy = "true";
  const slow = setTimeout(() => signal.aborted || clear("", "Waiting for the server…"), SIGN_OF_WAITING);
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

// The rules may be edited while the page is open. They decide the answer, and whether a text has a market.
async function followServer() {
  const info = !document.hidden && key.ariaInvalid !== "true" && await askForInfo(key.value);
  setTimeout(followServer, INFO_EVERY);
  if (!info) return;
  for (const { name, parentNode: label } of boxes) {
    if (!info[name]) label.remove();
    else if (!label.isConnected) document.querySelector("#beside").append(label);
  }
  const complaint = info.rules?.error ? `The file of rules is broken, so the earlier rules stay in force. ${info.rules.error}` : "";
  if (rulesNotice.textContent !== complaint) Object.assign(rulesNotice, { textContent: complaint, hidden: !complaint });
  if (info.model_version !== modelVersion && input.value) update();
  modelVersion = info.model_version;
}

function clear(error = "", status = "") {
  views = [];
  closeDetails();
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
  if (!text) return;
  const { entities, alternatives = [], ...ofText } = answer;
  count.textContent = `${entities.length} ${entities.length === 1 ? "entity" : "entities"}`;
  main.append(sheetOf(text, entities), table([ofText]), table(entities), ...readings(text, alternatives), asJson(answer));
  redraw();
}

function sheetOf(text, entities) {
  const marks = entities.map(({ entity_group, score, word, start, end, relations, ...details }) => (
    { label: entity_group, score, start, end, details }
  ));
  for (const { label } of marks) labels.add(label);
  views.push(makeView({ text, marks, arrows: entities.flatMap((entity) => entity.relations ?? []) }));
  return views.at(-1).sheet;
}

function readings(text, alternatives) {
  const nodes = alternatives.map(({ probability, entities }, index) => {
    const chance = element("b", "", `probability ${probability.toPrecision(2)}`);
    const heading = element("h3", "", `Reading ${index + 1} · `, chance, entities.length ? "" : " · no entities");
    return element("section", "reading", heading, sheetOf(text, entities));
  });
  return nodes.length ? [element("h2", "", "The best readings"), ...nodes] : [];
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
  drawnWidth = main.offsetWidth;
  draw(views, huesOf([...labels]));
}

// The text and the key are kept for as long as the tab is, so that Back and a reload bring the result back.
function withStorage(use) {
  try {
    for (const field of [input, key, ...boxes]) use(field, `${location.pathname}#${field.id || field.name}`);
  } catch {}  // The browser may forbid storage, or the text may be too long for it.
}

for (const field of [input, key, ...boxes]) field.addEventListener("input", update);
addEventListener("resize", () => main.offsetWidth === drawnWidth || redraw());
addEventListener("pagehide", () => withStorage((field, name) => sessionStorage.setItem(name, field.value)));
addEventListener("pageshow", () => {
  withStorage((field, name) => field.value ||= sessionStorage.getItem(name) ?? "");
  if (key.value) keyBox.hidden = false;
  update();
});
addEventListener("pageshow", followServer, { once: true });
