// Entities, as bars in lanes under the text. An entity has one piece on each of its lines, all in the same lane.
"use strict";

const RUN_ON = 14;  // How far the bar of an entity that wraps runs on past its words.

function cutIntoPieces(view) {
  const units = [0];  // Offsets count code points, and ranges count UTF-16 units.
  for (const character of view.item.text) units.push(units.at(-1) + character.length);
  return new Map(view.item.marks.map((mark) => {
    const boxes = boxesOf(view, units[mark.start], units[mark.end]);
    return [mark, piecesOf(view, mark, boxes)];
  }));
}

function piecesOf(view, mark, boxes) {
  const isUnderWords = (box) => box.to > box.from && Math.abs(lineOf(view, box).top - box.top) < TEXT_HEIGHT / 2;
  const kept = boxes.some(isUnderWords) ? boxes.filter(isUnderWords) : [boxes[0] ?? { from: 0, to: 0, top: 0 }];
  const byLine = [...Map.groupBy(kept, (box) => lineOf(view, box))];
  return byLine.map(([line, ownBoxes], index) => {
    const bars = joinTouching(ownBoxes), isContinued = index > 0, continues = index < byLine.length - 1;
    const node = caption(isContinued ? { label: mark.label } : mark);
    const [goesOnLeft, goesOnRight] = view.isRightToLeft ? [continues, isContinued] : [isContinued, continues];
    if (goesOnLeft) node.prepend("… ");
    if (goesOnRight) node.append(" …");
    return { mark, line, bars, from: bars[0].from, to: bars.at(-1).to, isContinued, continues, node };
  });
}

// Words of two directions may leave an entity in several bars on one line.
function joinTouching(boxes) {
  const bars = [];
  for (const { from, to } of boxes.toSorted((one, other) => one.from - other.from)) {
    if (bars.length && from < bars.at(-1).to + 1) bars.at(-1).to = to;
    else bars.push({ from, to });
  }
  return bars;
}

// Short entities lie nearest to the text. A mark that is `under` another, as its correction is, gets the very next lane.
function arrangeBars(view) {
  const { marks } = view.item, stacks = new Map();
  for (const mark of marks) if (mark.under === undefined) stacks.set(mark, [mark]);
  for (const mark of marks) if (mark.under !== undefined) stacks.get(marks[mark.under]).push(mark);
  const length = (stack) => Math.max(...stack.map((mark) => mark.end - mark.start));
  for (const stack of [...stacks.values()].sort((one, other) => length(one) - length(other))) {
    const rows = stack.flatMap((mark, depth) => view.pieces.get(mark).map((piece) => ({ piece, depth })));
    for (const { piece } of rows) if (piece.stem) addStem(piece);
    let lane = 0;
    while (!tryLanes(view, rows, lane)) lane++;
    for (const { piece } of rows) takeSlot(piece.line, piece.lane, piece.slot);
  }
}

// Lay the pieces from `lane` downwards, and say whether all found room.
function tryLanes(view, rows, lane) {
  for (const { piece, depth } of rows) piece.lane = lane + depth;
  for (const { piece } of rows) piece.slot = barSlot(view, piece);
  return rows.every(({ piece }) => isLaneFree(piece.line, piece.lane, piece.slot));
}

// A caption starts where its bar does, or moves aside for a stem as far as it still touches the bar.
function barSlot(view, { line, lane, from, to, width, stem: own }) {
  const passing = line.stems.filter((stem) => stem.piece.lane <= lane);
  const obstacles = passing.map((stem) => obstacle(stem.x, stem === own ? 2 : 1));
  const reach = { wanted: from, first: from - width - STEM_GAP, last: Math.max(from + STEM_SPACING, to - STEM_GAP) };
  return slotFor(from, to, captionStart(view, width, obstacles, reach), width);
}

function paintBars(view) {
  for (const piece of [...view.pieces.values()].flat()) {
    const { mark, line, lane, from, to } = piece, y = laneTop(line, lane);
    const put = (node, box) => {
      node.style.cssText = view.colours.get(mark.label);
      putPart(view, mark, node, box);
    };
    const bar = (kind) => element("span", mark.dashed ? `${kind} gold` : kind);
    const [backwards, onwards] = view.isRightToLeft ? ["rightwards", "leftwards"] : ["leftwards", "rightwards"];
    for (const each of piece.bars) put(bar("bar"), { x: each.from + 1, y, width: Math.max(2, each.to - each.from - 2) });
    if (piece.bars.length > 1) put(bar("bridge"), { x: from + 1, y: y + 1, width: to - from - 2 });
    if (piece.isContinued) put(bar(`run-on ${backwards}`), { x: from + 1 - RUN_ON, y, width: RUN_ON });
    if (piece.continues) put(bar(`run-on ${onwards}`), { x: Math.min(to - 1, view.width), y, width: RUN_ON });
    put(piece.node, { x: piece.slot.at, y: y + 3 });
  }
}
