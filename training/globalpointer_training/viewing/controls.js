// The controls in the header: what they offer, and their values in the page's address.
"use strict";

const controls = Object.fromEntries([...document.querySelectorAll("header :is(select, input)")].map((node) => [node.id, node]));
const thousands = (number) => number.toLocaleString("en");
const distinct = (values) => [...new Set(values)].sort(new Intl.Collator("en", { numeric: true }).compare);

// A part of the page with `data-for` stays only if this page is one of the things that it names.
function setUpControls({ mode, documents, groups, market }, types) {
  const relations = distinct(documents.flatMap((item) => item.arrows.map((arrow) => arrow.label)));
  const keys = Object.keys(groups).filter((key) => key !== market);
  const traits = [mode, relations.length && "relations", market && "market", keys.length && "keys"];
  for (const node of document.querySelectorAll("[data-for]")) {
    if (!node.dataset.for.split(" ").some((trait) => traits.includes(trait))) node.remove();
  }
  for (const type of types) controls.type.add(new Option(type, type));
  for (const label of relations) controls.relation.add(new Option(label, label));
  for (const key of keys) controls.key.add(new Option(key, key));
  for (const [kind, name] of Object.entries(KINDS[mode])) {
    if (kind !== "wrong_relation" || relations.length) controls.kind.add(new Option(name, kind));
  }
  offerValues(controls.market, groups[market]);
}

function offerValues(select, values = []) {
  const copies = Map.groupBy(values, (value) => value);
  select.length = 1;
  for (const value of distinct(values)) select.add(new Option(`${value} (${thousands(copies.get(value).length)})`, value));
}

function offerValuesOfKey({ groups }) {
  offerValues(controls.value, groups[controls.key.value]);
  controls.value.hidden = !controls.key.value;
}

function countKinds({ mode }, findings) {
  for (const option of [...controls.kind.options].slice(1)) {
    const total = findings.filter((finding) => isOfKind(finding, option.value)).length;
    option.text = `${KINDS[mode][option.value]} (${thousands(total)})`;
  }
}

function readControls() {
  const values = Object.fromEntries(Object.values(controls).map(({ id, value }) => [id, value]));
  const arrows = controls.arrows.checked;
  controls.relation.disabled = !arrows;
  return {
    ...values,
    arrows,
    relation: arrows ? values.relation : "",
    order: controls.order.isConnected ? values.order : "file",
    query: fold(values.search).trim(),
  };
}

function controlsAsHash() {
  const valueOf = (control) => control === controls.arrows ? (control.checked ? "" : "off") : control.value;
  const set = Object.values(controls).filter((control) => control.isConnected && valueOf(control));
  return `#${new URLSearchParams(set.map((control) => [control.id, valueOf(control)]))}`;
}

function setControls(data, hash) {
  const values = new URLSearchParams(hash.slice(1));
  for (const control of Object.values(controls)) {
    const value = control.isConnected && values.get(control.id) || "";
    if (control === controls.arrows) control.checked = value !== "off";
    else control.value = value;
    if (control.selectedIndex === -1) control.selectedIndex = 0;
    if (control === controls.key) offerValuesOfKey(data);
  }
}
