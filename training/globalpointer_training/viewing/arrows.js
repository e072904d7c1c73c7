// Relations, as arrows in lanes below the bars of drawing.js. One between two lines runs to the edge and goes on there.
"use strict";

function measureArrows({ item, text, arrowCaptions }, pieces) {
  if (!item.arrows.length) return [];
  const width = text.offsetWidth, isRightToLeft = text.matches(":dir(rtl)"), taken = new Map(), stretches = [];
  const firstLane = 1 + pieces.reduce((last, piece) => Math.max(last, piece.lane), 0);
  const pieceOf = new Map(pieces.toReversed().map((piece) => [piece.mark, piece]));
  // An arrow leaves and arrives at different points of a bar, so that two in opposite directions stay apart.
  const endAt = (index, share) => {
    const piece = pieceOf.get(item.marks[index]);
    return piece && { piece, x: piece.bars[0].left + share * (piece.bars[0].right - piece.bars[0].left) };
  };
  item.arrows.forEach((arrow, index) => {
    const head = endAt(arrow.head, 0.4), tail = endAt(arrow.tail, 0.6), label = arrowCaptions[index];
    if (!head || !tail) return label.remove();  // A blank entity has no bar.
    const edge = (end, other) => (end.piece.line < other.piece.line) !== isRightToLeft ? width : 0;
    const parts = head.piece.line === tail.piece.line
      ? [[[head, tail], tail.x]]
      : [[[head], edge(head, tail)], [[tail], edge(tail, head)]];
    for (const [ends, until] of parts) {
      const left = Math.min(ends[0].x, until), right = Math.max(ends[0].x, until), { line } = ends[0].piece;
      const captionLeft = Math.max(0, Math.min((left + right - label.offsetWidth) / 2, width - label.offsetWidth));
      const from = Math.min(left, captionLeft), to = Math.max(right, captionLeft + label.offsetWidth) + GAP;
      const lane = firstLane + takeLane(taken, line, from, to), node = ends[0] === head ? label : label.cloneNode(true);
      stretches.push({ arrow, ends, tail, line, lane, left, right, node, captionLeft });
    }
  });
  return stretches;
}

function placeArrows({ item, layer, stretches }, topOf, matches) {
  for (const stretch of stretches) {
    const { arrow, ends, tail, left, right, node, captionLeft } = stretch, level = topOf(stretch) + 3;
    const stroke = (x, top, width, height, kind = "") => {
      const part = element("span", `arrow ${kind} ${arrow.dashed ? "gold" : ""}`);
      part.style.cssText = `left: ${x}px; top: ${top}px; width: ${width}px; height: ${height}px`;
      return part;
    };
    const risers = ends.map((end) => {
      const top = topOf(end.piece) + 3;
      return stroke(end.x, top, 0, level - top, end === tail ? "riser tip" : "riser");
    });
    node.classList.add("relation");
    node.style.cssText = `top: ${level + 1}px; left: ${captionLeft}px`;
    for (const part of [stroke(left, level, right - left, 0), ...risers, node]) {
      layer.prepend(part);  // Under the entities' captions.
      part.classList.toggle("dimmed", !matches(item.marks[arrow.head]) || !matches(item.marks[arrow.tail]));
    }
  }
}
