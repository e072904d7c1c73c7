// The reader's place: the first character below the header. It means the same at any width, and after a reload.
"use strict";

function headerEdge() {
  return document.querySelector("header").getBoundingClientRect().bottom;
}

function boxAt({ text }, offset) {
  if (!text.textContent) return text.getBoundingClientRect();
  const start = Math.min(offset, text.firstChild.length - 1);
  return rangeOver(text.firstChild, start, start + 1).getBoundingClientRect();
}

// The first whole number below `length` that passes, where all later ones pass too. If none does, the last.
function firstPassing(length, passes) {
  let [low, high] = [0, length - 1];
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

function readingPlace(views) {
  if (!views.length || !scrollY) return null;
  const edge = headerEdge();
  const index = firstPassing(views.length, (each) => boxAt(views[each], Infinity).bottom > edge), view = views[index];
  const offset = firstPassing(view.item.text.length, (each) => boxAt(view, each).bottom > edge);
  return { index, offset, below: boxAt(view, offset).top - edge };
}

function returnTo(views, place) {
  if (!place || !views[place.index]) return scrollTo(0, 0);
  scrollBy(0, boxAt(views[place.index], place.offset).top - headerEdge() - place.below);
}

// What is out of sight, or too low for its bars to show, comes to the upper part of the window.
function bringIntoView({ top, bottom }) {
  const edge = headerEdge(), height = innerHeight - edge;
  if (top < edge || bottom > edge + 0.8 * height) scrollBy(0, top - edge - height / 4);
}
