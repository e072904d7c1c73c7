// A text stays one text node, so that the browser wraps, shapes and orders it. Bars are drawn where it lands.
"use strict";

const TEXT_HEIGHT = 27, LANE_HEIGHT = 21, GAP = 6;
const ERRORS = { missed: "missed", false_hit: "false hit", wrong_type: "wrong type", wrong_boundary: "wrong boundary" };

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

// Each type's hue. The golden angle keeps neighbours apart, however many types there are.
function huesOf(labels) {
  return new Map(labels.map((label, index) => [label, (250 + 137.5 * index) % 360]));
}

// `item` has a `text` and its `marks`. Put the view's `sheet` into the page, then call `draw`.
function makeView(item) {
  const text = element("p", "text", item.text), layer = element("div", "layer");
  text.dir = "auto";
  return { item, text, layer, sheet: element("div", "sheet", text, layer) };
}

function caption(mark) {
  const node = element("span", "caption", element("bdi", "", mark.label));
  if (mark.score !== null) node.append(` ${mark.score.toFixed(2)}`);
  if (mark.kind in ERRORS) node.append(" ", element("b", "", mark.gold && mark.kind !== "missed" ? "gold" : ERRORS[mark.kind]));
  return node;
}

// Each step runs over all texts before the next, so that the browser lays the page out three times and not once a bar.
function draw(views, hues, matches = () => true) {
  for (const view of views) {
    view.text.style.cssText = `line-height: ${TEXT_HEIGHT}px`;
    view.captions = view.item.marks.map(caption);
    view.layer.replaceChildren();
    for (const node of view.captions) view.layer.append(node);
  }
  for (const view of views) view.pieces = measure(view);
  for (const view of views) place(view, hues, matches);
}

// One piece for each stretch of an entity on a line, shortest entities first, each in the nearest free lane.
function measure({ item, text, captions }) {
  const units = [0];  // Offsets count code points, and ranges count UTF-16 units.
  for (const character of item.text) units.push(units.at(-1) + character.length);
  const box = text.getBoundingClientRect(), isRightToLeft = text.matches(":dir(rtl)");
  const taken = new Map(), pieces = [], range = new Range();
  const length = (index) => item.marks[index].end - item.marks[index].start;
  for (const index of [...item.marks.keys()].sort((one, other) => length(one) - length(other))) {
    const mark = item.marks[index];
    range.setStart(text.firstChild, units[mark.start]);
    range.setEnd(text.firstChild, units[mark.end]);
    let node = captions[index];
    for (const [line, bars] of barsByLine(range, box)) {
      let left = Math.min(...bars.map((bar) => bar.left)), right = Math.max(...bars.map((bar) => bar.right));
      const width = node?.offsetWidth ?? 0;
      const captionLeft = Math.max(0, Math.min(isRightToLeft ? right - width : left, box.width - width));
      if (node) [left, right] = [Math.min(left, captionLeft), Math.max(right, captionLeft + width + GAP)];
      const lanes = taken.get(line) ?? taken.set(line, []).get(line);
      let lane = 0;
      while (lanes[lane]?.some(([from, to]) => from < right - 0.5 && left < to - 0.5)) lane++;
      (lanes[lane] ??= []).push([left, right]);
      pieces.push({ mark, line, lane, bars, node, captionLeft });
      node = null;
    }
  }
  return pieces;
}

function barsByLine(range, box) {
  const lines = new Map();
  for (const { left, right, top, bottom } of range.getClientRects()) {
    const line = Math.floor(((top + bottom) / 2 - box.top) / TEXT_HEIGHT);
    const bars = lines.get(line) ?? lines.set(line, []).get(line);
    const touching = bars.find((bar) => Math.abs(bar.right + box.left - left) < 1);
    if (touching) touching.right = right - box.left;
    else bars.push({ left: left - box.left, right: right - box.left });
  }
  return lines;
}

function place({ text, layer, pieces }, hues, matches) {
  const room = LANE_HEIGHT * pieces.reduce((lanes, piece) => Math.max(lanes, piece.lane + 1), 0);
  // A taller line has its text in the middle, so the text moves up to leave all the room below.
  text.style.cssText = `line-height: ${TEXT_HEIGHT + room}px; position: relative; top: ${-room / 2}px`;
  for (const { mark, line, lane, bars, node, captionLeft } of pieces) {
    const top = line * (TEXT_HEIGHT + room) + TEXT_HEIGHT + lane * LANE_HEIGHT, hue = `--hue: ${hues.get(mark.label)}`;
    const nodes = bars.map(({ left, right }) => {
      const bar = element("span", mark.gold ? "bar gold" : "bar");
      bar.style.cssText = `${hue}; top: ${top}px; left: ${left + 1}px; width: ${Math.max(2, right - left - 2)}px`;
      return layer.appendChild(bar);
    });
    if (node) node.style.cssText = `${hue}; top: ${top + 3}px; left: ${captionLeft}px`;
    for (const part of node ? [node, ...nodes] : nodes) {
      part.title = `${mark.label} (${mark.start}, ${mark.end})`;
      part.classList.toggle("dimmed", !matches(mark));
    }
  }
}
