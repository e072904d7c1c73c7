// Where the browser has broken a text into lines, and the room that each line gets for what is drawn under it.
"use strict";

const TEXT_HEIGHT = 27, LANE_HEIGHT = 21;
// A character of no width that starts a line may stay behind as a line of its own, which must fit into any room.
const LINE_GAP = TEXT_HEIGHT - LANE_HEIGHT;
const SLACK = 4;  // So that rounding never keeps a line out of the opening that is meant for it.

// The browser updates every range at each change to the page, so thousands of them would freeze it.
const onlyRange = new Range();

function rangeOver(node, start, end) {
  onlyRange.setStart(node, start);
  onlyRange.setEnd(node, end);
  return onlyRange;
}

// The boxes of some UTF-16 units of the text. `from` and `to` count from the side where lines start.
function boxesOf(view, start, end) {
  const frame = view.text.getBoundingClientRect();
  return [...rangeOver(view.text.firstChild, start, end).getClientRects()].map(({ left, right, top, bottom }) => ({
    from: view.isRightToLeft ? frame.right - right : left - frame.left,
    to: view.isRightToLeft ? frame.right - left : right - frame.left,
    top: (top + bottom - TEXT_HEIGHT) / 2 - frame.top,
  }));
}

// The top of each line that is not blank.
function lineTops(view) {
  const tops = [];
  for (const { 0: paragraph, index } of view.item.text.matchAll(/\S(.*\S)?/g)) {
    for (const { from, to, top } of boxesOf(view, index, index + paragraph.length)) {
      const isNew = !tops.length || top > tops.at(-1) + TEXT_HEIGHT / 2;
      if (isNew && to > from) tops.push(top);
    }
  }
  return tops.length ? tops : [0];
}

// A line's `lanes` hold the stretches that are taken, and its `stems` lead from bars down to arrows.
function findLines(view) {
  return lineTops(view).map((top) => ({ top, lanes: [], stems: [] }));
}

// The line that a box lies on or, if that is blank, the last one above it.
function lineOf(view, box) {
  return view.lines.findLast((line) => line.top < box.top + TEXT_HEIGHT / 2) ?? view.lines[0];
}

function laneTop(line, lane) {
  return line.top + TEXT_HEIGHT + lane * LANE_HEIGHT;
}

function closeRoom(view) {
  view.floats.replaceChildren();
  view.text.style.cssText = `line-height: ${TEXT_HEIGHT}px`;
}

// Lines flow past a float of no width, and must go below one of full width. So the text itself is never cut up.
function openRoom(view) {
  const addFloat = (width, height) => {
    view.floats.appendChild(element("div", "")).style.cssText = `width: ${width}; height: ${height}px`;
  };
  let reached = 0;
  view.lines.forEach((line, index) => {
    const room = line.lanes.length && line.lanes.length * LANE_HEIGHT + LINE_GAP, next = view.lines[index + 1];
    if (!next) {
      view.text.style.paddingBottom = `${room}px`;
    } else if (room) {
      addFloat("0", next.top - reached + SLACK);
      addFloat("100%", room - SLACK);
      reached = next.top;
    }
  });
}

function followLines(view) {
  const tops = lineTops(view);
  view.lines.forEach((line, index) => line.top = tops[index]);
}
