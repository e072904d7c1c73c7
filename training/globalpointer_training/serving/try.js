// Asks for the entities of whatever is typed, and draws them with drawing.js.
const [input, key, count, failure, main] = ["#text", "#key", "#count", "#error", "main"].map((selector) => document.querySelector(selector));
const labels = new Set();  // In the order of their first sight, so that a type keeps its colour.
let asking, views = [];

async function update() {
  asking?.abort();  // The server then drops the older text.
  const { signal } = asking = new AbortController(), text = input.value;
  try {
    const headers = { "Content-Type": "application/json", Authorization: `Bearer ${key.value}` };
    const response = await fetch(".", { method: "POST", headers, signal, body: JSON.stringify({ inputs: text }) });
    const answer = await response.json();
    if (response.status === 401) key.hidden = false;
    if (!response.ok) throw new Error(answer.error);
    const marks = answer.map(({ entity_group, score, start, end }) => ({ label: entity_group, score, start, end }));
    for (const { label } of marks) labels.add(label);
    const arrows = answer.flatMap((entity) => entity.relations ?? []);
    show([makeView({ text, marks, arrows })], `${marks.length} ${marks.length === 1 ? "entity" : "entities"}`, "");
  } catch (error) {
    if (!signal.aborted) show([], "", error.message);
  }
}

function show(newViews, summary, error) {
  [views, count.textContent, failure.textContent] = [newViews, summary, error];
  main.replaceChildren(...views.map((view) => view.sheet));
  redraw();
}

function redraw() {
  draw(views, huesOf([...labels]));
}

for (const field of [input, key]) field.addEventListener("input", update);
addEventListener("resize", redraw);
