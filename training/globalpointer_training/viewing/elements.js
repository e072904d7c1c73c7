// What all parts of a drawing are made of: elements, colours and captions.
"use strict";

const FEW_TYPES = 5;

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

// Each type's hue, as far from the others as their number allows.
function huesOf(labels) {
  const steps = labels.length > FEW_TYPES ? 3 * Math.ceil(labels.length / 3) : labels.length;
  return new Map(labels.map((label, index) => [label, (260 + 360 * index / steps) % 360]));
}

// Among many types, neighbouring hues look alike, so they take turns at three shades.
function coloursOf(hues) {
  const shade = (index) => hues.size > FEW_TYPES ? index % 3 - 1 : 0;
  return new Map([...hues].map(([label, hue], index) => [label, `--hue: ${hue}; --shade: ${shade(index)}`]));
}

// Of a mark or an arrow.
function caption({ label, score, note, gain }) {
  const node = element("span", "caption", element("bdi", "", label));
  Object.assign(node, { tabIndex: 0, role: "button" });
  if (Number.isFinite(score)) node.append(` ${score.toFixed(2)}`);
  if (note) node.append(" ", element("b", "", note));
  if (gain) node.append(" ", element("b", "gain", gain));
  return node;
}

// Put a part of `subject`, which is a mark or an arrow, on the view's layer. `x` counts from the side where lines start.
function putPart(view, subject, node, { x, y, width, height }) {
  node.style[view.isRightToLeft ? "right" : "left"] = `${x}px`;
  node.style.top = `${y}px`;
  if (width !== undefined) node.style.width = `${width}px`;
  if (height !== undefined) node.style.height = `${height}px`;
  if (!view.isLit(subject)) node.classList.add("dimmed");
  view.subjects.set(node, subject);
  view.layer.append(node);
}
