// A text stays one text node, so that the browser wraps, shapes and orders it. Bars and arrows are drawn where it lands.
"use strict";

const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;

// A browser goes by the first letter, but an Arabic title often starts with a Latin brand. Codes have no say.
function directionOf(text) {
  const words = text.split(/\s+/).filter((word) => /\p{L}/u.test(word) && !/\d/.test(word));
  return 3 * words.filter((word) => RIGHT_TO_LEFT.test(word)).length > words.length ? "rtl" : "auto";
}

// `item` has a `text`, its `marks`, and `arrows` whose `head` and `tail` number those. Put the view's `sheet` into the
// page, then call `draw`.
function makeView(item) {
  const text = element("p", "text", item.text), floats = element("div", "floats"), layer = element("div", "layer");
  text.dir = directionOf(item.text);
  const view = { item, text, floats, layer, sheet: element("div", "sheet", floats, text, layer) };
  offerDetails(view);
  return view;
}

// Marks and arrows that are not lit are dimmed, and arrows that are not drawn take no room.
// Each step runs over all texts before the next, so that the browser lays the page out a few times and not once a bar.
function draw(views, hues, { isLit = () => true, isDrawn = () => true } = {}) {
  const colours = coloursOf(hues), focused = views.map((view) => view.subjects?.get(document.activeElement));
  closeDetails();
  for (const view of views) {
    Object.assign(view, { colours, isLit, subjects: new Map() });
    view.layer.replaceChildren();
    view.layer.hidden = false;
    closeRoom(view);
  }
  for (const view of views) {
    view.width = view.text.getBoundingClientRect().width;
    view.isRightToLeft = view.text.matches(":dir(rtl)");
    view.lines = findLines(view);
    view.pieces = cutIntoPieces(view);
    view.stretches = planArrows(view, view.item.arrows.filter(isDrawn));
  }
  for (const view of views) {
    for (const { node } of captioned(view)) view.layer.append(node);
  }
  for (const part of views.flatMap(captioned)) part.width = part.node.getBoundingClientRect().width;
  for (const step of [arrangeBars, arrangeArrows, openRoom, followLines, paintBars, paintArrows]) views.forEach(step);
  views.forEach((view, index) => focused[index] && captionOf(view, focused[index])?.focus({ preventScroll: true }));
}

function captionOf(view, subject) {
  return captioned(view).find(({ node }) => view.subjects.get(node) === subject)?.node;
}

function captioned(view) {
  return [...view.pieces.values(), view.stretches].flat();
}
