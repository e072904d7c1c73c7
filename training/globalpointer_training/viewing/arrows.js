// Relations, as arrows in lanes below the bars. A stem hangs from each related entity, and arrows lead from stem to stem.
// A relation between two lines is drawn in two halves, which bear the same number.
"use strict";

const STEM_SPACING = 14, END_ROOM = 14, HALF_REACH = 80, QUOTED_CHARACTERS = 24;

// The stretches that draw the arrows. Each lies under one line, and has the stem of its `head`, of its `tail`, or both.
function planArrows(view, arrows) {
  const { marks } = view.item, characters = [...view.item.text];
  const inReadingOrder = arrows.toSorted((one, other) => marks[one.head].start - marks[other.head].start);
  let halved = 0;
  return inReadingOrder.flatMap((arrow) => {
    const heads = view.pieces.get(marks[arrow.head]), tails = view.pieces.get(marks[arrow.tail]);
    for (const head of heads) {
      const tail = tails.find((piece) => piece.line === head.line && piece !== head);
      if (tail) return [stretchOf(arrow, caption(arrow), { head, tail })];
    }
    const leaving = caption(arrow), arriving = caption({ ...arrow, score: null });
    leaving.append(" → ", element("i", "", element("bdi", "", quote(characters, marks[arrow.tail]))));
    halved++;
    for (const node of [leaving, arriving]) node.prepend(element("span", "number", halved), " ");
    return [stretchOf(arrow, leaving, { head: heads[0] }), stretchOf(arrow, arriving, { tail: tails[0] })];
  });
}

function quote(characters, { start, end }) {
  const isLong = end - start > QUOTED_CHARACTERS;
  return isLong ? `${characters.slice(start, start + QUOTED_CHARACTERS - 1).join("")}…` : characters.slice(start, end).join("");
}

function stretchOf(arrow, node, pieces) {
  const stretch = { arrow, node, stems: [] };
  for (const [end, piece] of Object.entries(pieces)) {
    piece.stem ??= { piece, stretches: [] };
    piece.stem.stretches.push(stretch);
    stretch.stems.push(piece.stem);
    stretch[end] = piece.stem;
    stretch.line = piece.line;
  }
  node.classList.add("relation");
  return stretch;
}

// A stem hangs from the start of its bar, or as near to it as is clear of the other stems.
function addStem({ stem, line, bars: [bar] }) {
  const clearance = (x) => Math.min(STEM_SPACING, ...line.stems.map((other) => Math.abs(other.x - x)));
  stem.x = bar.from + 1;
  for (let x = stem.x; x < bar.to - 2 && clearance(stem.x) < STEM_SPACING; x++) {
    if (clearance(x) > clearance(stem.x)) stem.x = x;
  }
  line.stems.push(stem);
}

// Short arrows come first, so that long ones pass below them.
function arrangeArrows(view) {
  const firstLanes = new Map(view.lines.map((line) => [line, line.lanes.length]));
  const length = ({ stems }) => stems.length > 1 ? Math.abs(stems[0].x - stems[1].x) : Number.MAX_VALUE;
  for (const stretch of view.stretches.toSorted((one, other) => length(one) - length(other))) {
    let lane = firstLanes.get(stretch.line);
    while (!isLaneFree(stretch.line, lane, arrowSlot(view, stretch, lane))) lane++;
    stretch.slot = arrowSlot(view, stretch, lane);
    stretch.lane = lane;
    takeSlot(stretch.line, lane, stretch.slot);
  }
}

// A caption stands in its arrow's line: between the two ends if there is room, or else beside one.
function arrowSlot(view, stretch, lane) {
  const { line, stems, width } = stretch, isHalf = stems.length === 1;
  const from = Math.min(...stems.map((stem) => stem.x)), to = Math.max(...stems.map((stem) => stem.x));
  // A stem goes on below this lane if another of its arrows does, or is yet to be placed.
  const goesOn = (stem) => stem.stretches.some((other) => other !== stretch && (other.lane ?? Infinity) > lane);
  const ends = stems.map((stem) => obstacle(stem.x, 0.4, END_ROOM));
  const passing = line.stems.filter(goesOn), obstacles = [...ends, ...passing.map((stem) => obstacle(stem.x, 1))];
  // A half that stood close to another's stem would seem to belong to it.
  if (isHalf) obstacles.push(...passing.map((stem) => obstacle(stem.x, 0.1, END_ROOM)));
  const reach = isHalf ? HALF_REACH : END_ROOM + 1, wanted = isHalf ? from + END_ROOM : (from + to - width) / 2;
  const at = captionStart(view, width, obstacles, { wanted, first: from - width - reach, last: to + reach });
  // Where it can only cover an end, the arrow passes above it.
  const isInLine = !ends.some((end) => covers(at, width, end));
  return { ...slotFor(from - STEM_GAP, to + STEM_GAP, at, width), isInLine };
}

function levelOf({ line, lane, slot }) {
  return laneTop(line, lane) + (slot.isInLine ? 11 : 2);
}

function paintArrows(view) {
  for (const stretch of view.stretches) paintStretch(view, stretch);
  for (const stem of view.lines.flatMap((line) => line.stems)) paintStem(view, stem);
}

function paintStretch(view, stretch) {
  const { arrow, node, line, lane, slot: { at, width, isInLine }, head, tail, stems } = stretch, y = levelOf(stretch);
  const put = (kind, box) => putPart(view, arrow, element("span", arrow.dashed ? `${kind} gold` : kind), box);
  // The line reaches from the ends to the caption, and leaves a gap for it.
  const middle = at + width / 2, points = [middle, ...stems.map((stem) => stem.x)];
  const from = Math.min(...points), to = Math.max(...points);
  for (const [start, end] of isInLine ? [[from, at - 2], [at + width + 2, to]] : [[from, to]]) {
    if (start < end) put("arrow", { x: start, y, width: end - start });
  }
  if (head) put("root", { x: head.x, y });
  if (tail) {
    const pointsOnwards = (head?.x ?? middle) < tail.x;
    put(pointsOnwards === view.isRightToLeft ? "tip leftwards" : "tip rightwards", { x: tail.x, y });
  }
  putPart(view, arrow, node, { x: at, y: laneTop(line, lane) + 4 });
}

// Where a caption found no place clear of a stem, the stem breaks off above it and goes on below.
function paintStem(view, { piece: { mark, line, lane }, x, stretches }) {
  const paint = (y, end) => {
    const node = element("span", "arrow stem");
    node.style.cssText = view.colours.get(mark.label);
    putPart(view, mark, node, { x, y, height: end - y });
    if (stretches.some(({ arrow }) => view.isLit(arrow))) node.classList.remove("dimmed");
  };
  const lastLane = Math.max(...stretches.map((stretch) => stretch.lane));
  let y = laneTop(line, lane);
  for (let each = lane; each < lastLane; each++) {
    if (!line.lanes[each]?.some((slot) => covers(slot.at, slot.width, obstacle(x)))) continue;
    paint(y, laneTop(line, each) + 3);
    y = laneTop(line, each) + 18;
  }
  paint(y, Math.max(...stretches.map(levelOf)) + 1);
}
