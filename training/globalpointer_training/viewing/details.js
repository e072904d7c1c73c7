// Pointing at an entity or a relation marks all its parts, and a click or Enter lists all that is known of it.
"use strict";

let detailsPanel;

function offerDetails(view) {
  const on = (type, listener) => view.layer.addEventListener(type, listener);
  const open = (target, x, y) => showDetails(detailsOf(view.item, subjectAt(view, target)), x, y);
  for (const type of ["pointerover", "focusin"]) on(type, ({ target }) => pointAt(view, subjectAt(view, target)));
  for (const type of ["pointerout", "focusout"]) on(type, () => pointAt(view, null));
  on("focusin", closeDetails);
  on("click", ({ target, pageX, pageY }) => open(target, pageX, pageY));
  on("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    const { left, top, height } = event.target.getBoundingClientRect();
    open(event.target, scrollX + left, scrollY + top + height / 2);
  });
}

function closeDetails() {
  detailsPanel?.hidePopover();
}

function subjectAt(view, node) {
  return view.subjects.get(node.closest(".layer > *"));
}

// A relation is marked with its two entities, and an entity with its relations.
function pointAt(view, subject) {
  const { marks, arrows } = view.item, pointed = new Set([subject]);
  for (const arrow of arrows) {
    const ends = [marks[arrow.head], marks[arrow.tail]];
    if (arrow === subject) ends.forEach((end) => pointed.add(end));
    if (ends.includes(subject)) pointed.add(arrow);
  }
  for (const [node, owner] of view.subjects) node.classList.toggle("pointed", pointed.has(owner));
}

// Pairs of a name and a value. A subject's `details` are whatever further keys it came with.
function detailsOf({ text, marks }, subject) {
  const characters = [...text], wordsOf = ({ start, end }) => characters.slice(start, end).join("");
  const { label, score, start, end, head, tail, details } = subject;
  const own = head === undefined
    ? { text: wordsOf(subject), label, score, start, end }
    : { head: wordsOf(marks[head]), label, tail: wordsOf(marks[tail]), score };
  return [...Object.entries(own).filter(([, value]) => value != null), ...Object.entries(details ?? {})];
}

function showDetails(pairs, x, y) {
  detailsPanel ??= document.body.appendChild(Object.assign(element("dl", "details"), { popover: "auto", ariaLive: "polite" }));
  detailsPanel.replaceChildren(...pairs.flatMap(([name, value]) => [
    element("dt", "", name),
    element("dd", "", element("bdi", "", typeof value === "string" ? value : JSON.stringify(value))),
  ]));
  detailsPanel.style.cssText = "left: 0";  // It takes its width where it has the most room.
  detailsPanel.showPopover();
  const { width, height } = detailsPanel.getBoundingClientRect();
  const left = Math.max(0, Math.min(x, document.documentElement.clientWidth - width - 8));
  const top = y + 12 + height < scrollY + innerHeight ? y + 12 : Math.max(scrollY, y - 12 - height);
  detailsPanel.style.cssText = `left: ${left}px; top: ${top}px`;
}
