// A text stays one text node, so that the browser wraps, shapes and orders it. Bars are drawn where it lands.
"use strict";

const TEXT_HEIGHT = 27, LANE_HEIGHT = 21, GAP = 6, FEW_TYPES = 5;
const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;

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

// A browser goes by the first letter, but an Arabic title often starts with a Latin brand. Codes have no say.
function directionOf(text) {
  const words = text.split(/\s+/).filter((word) => /\p{L}/u.test(word) && !/\d/.test(word));
  return 3 * words.filter((word) => RIGHT_TO_LEFT.test(word)).length > words.length ? "rtl" : "auto";
}

// `item` has a `text`, its `marks`, and `arrows` between those. Put the view's `sheet` into the page, then call `draw`.
function makeView(item) {
  const text = element("p", "text", item.text), layer = element("div", "layer");
  text.dir = directionOf(item.text);
  return { item, text, layer, sheet: element("div", "sheet", text, layer) };
}

function caption(mark) {
  const node = element("span", "caption", element("bdi", "", mark.label));
  if (Number.isFinite(mark.score)) node.append(` ${mark.score.toFixed(2)}`);
  if (mark.note) node.append(" ", element("b", "", mark.note));
  if (mark.gain) node.append(" ", element("b", "gain", mark.gain));
  return node;
}

// Each step runs over all texts before the next, so that the browser lays the page out three times and not once a bar.
function draw(views, hues, matches = () => true) {
  for (const view of views) {
    view.text.style.cssText = `line-height: ${TEXT_HEIGHT}px`;
    view.captions = view.item.marks.map(caption);
    view.arrowCaptions = view.item.arrows.map(caption);
    view.layer.replaceChildren();
    for (const node of [...view.captions, ...view.arrowCaptions]) view.layer.append(node);
  }
  for (const view of views) view.stretches = measureArrows(view, view.pieces = measure(view));
  const colours = coloursOf(hues);
  for (const view of views) place(view, colours, matches);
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
    const width = captions[index].offsetWidth;
    let node = null;
    for (const [line, bars] of barsByLine(range, box)) {
      node = node?.cloneNode(true) ?? captions[index];
      let left = Math.min(...bars.map((bar) => bar.left)), right = Math.max(...bars.map((bar) => bar.right));
      const captionLeft = Math.max(0, Math.min(isRightToLeft ? right - width : left, box.width - width));
      [left, right] = [Math.min(left, captionLeft), Math.max(right, captionLeft + width + GAP)];
      pieces.push({ mark, line, lane: takeLane(taken, line, left, right), bars, node, captionLeft });
    }
  }
  return pieces;
}

// The first lane of a line that is free from `left` to `right`.
function takeLane(taken, line, left, right) {
  const lanes = taken.get(line) ?? taken.set(line, []).get(line);
  let lane = 0;
  while (lanes[lane]?.some(([from, to]) => from < right - 0.5 && left < to - 0.5)) lane++;
  (lanes[lane] ??= []).push([left, right]);
  return lane;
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

function place(view, colours, matches) {
  const { text, layer, pieces, stretches } = view;
  const room = LANE_HEIGHT * [...pieces, ...stretches].reduce((lanes, piece) => Math.max(lanes, piece.lane + 1), 0);
  const topOf = ({ line, lane }) => line * (TEXT_HEIGHT + room) + TEXT_HEIGHT + lane * LANE_HEIGHT;
  placeArrows(view, topOf, matches);
  // A taller line has its text in the middle, so the text moves up to leave all the room below.
  text.style.cssText = `line-height: ${TEXT_HEIGHT + room}px; position: relative; top: ${-room / 2}px`;
  for (const { mark, line, lane, bars, node, captionLeft } of pieces) {
    const top = topOf({ line, lane }), colour = colours.get(mark.label);
    const nodes = bars.map(({ left, right }) => {
      const bar = element("span", mark.dashed ? "bar gold" : "bar");
      bar.style.cssText = `${colour}; top: ${top}px; left: ${left + 1}px; width: ${Math.max(2, right - left - 2)}px`;
      return layer.appendChild(bar);
    });
    layer.appendChild(node).style.cssText = `${colour}; top: ${top + 3}px; left: ${captionLeft}px`;
    for (const part of [node, ...nodes]) {
      part.title = `${mark.label} (${mark.start}, ${mark.end})`;
      part.classList.toggle("dimmed", !matches(mark));
    }
  }
}
