// Sharing out the room under a line, so that nothing covers anything else.
"use strict";

const CAPTION_GAP = 6, STEM_GAP = 4;

function isLaneFree(line, lane, { from, to }) {
  return !line.lanes[lane]?.some((taken) => taken.from < to - 0.5 && from < taken.to - 0.5);
}

// A slot is the stretch `from` and `to` of a lane, with a caption of some `width` that starts `at` a point in it.
function slotFor(from, to, at, width) {
  return { from: Math.min(from, at), to: Math.max(to, at + width + CAPTION_GAP), at, width };
}

function takeSlot(line, lane, slot) {
  (line.lanes[lane] ??= []).push(slot);
}

// What a caption should keep clear of: a point `x`, by some `gap`. To cover it costs its `weight`.
function obstacle(x, weight, gap = STEM_GAP) {
  return { x, weight, gap };
}

function covers(at, width, { x, gap }) {
  return at - gap + 1 < x && x < at + width + gap - 1;
}

// Where a caption starts: between `first` and `last`, at the least cost, and then as near as can be to `wanted`.
function captionStart(view, width, obstacles, { wanted, first, last }) {
  const inSheet = (at) => Math.max(0, Math.min(at, view.width - width));
  const beside = obstacles.flatMap(({ x, gap }) => [x + gap, x - gap - width]).filter((at) => first <= at && at <= last);
  const choices = [wanted, ...beside].map(inSheet).map((at) => {
    const cost = obstacles.filter((each) => covers(at, width, each)).reduce((sum, each) => sum + each.weight, 0);
    return { at, cost, distance: Math.abs(at - wanted) };
  });
  return choices.sort((one, other) => one.cost - other.cost || one.distance - other.distance)[0].at;
}
