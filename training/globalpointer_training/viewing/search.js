// Search that ignores case, accents, width, normal form, spacing and the style of quotes and dashes.
// Hits are highlighted with no change to the text's node.
"use strict";

const hits = new Highlight(), currentHit = new Highlight(), graphemes = new Intl.Segmenter();
CSS.highlights.set("hit", hits).set("current-hit", currentHit);

const LATIN_OR_GREEK_ACCENTS = /(?<=[\p{sc=Latin}\p{sc=Greek}])[\u0300-\u036f]+/gu;
// Stress marks that make no letter of their own, and the vowel signs that Hebrew and Arabic mostly leave out.
const OPTIONAL_MARKS = /[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u0652]/g;
const AS_TYPED = [
  [/[‘’‚‛ʼʻ′`´]/g, "'"], [/[“”„‟«»″]/g, '"'], [/[\p{Pd}−]/gu, "-"], [/\p{Default_Ignorable_Code_Point}/gu, ""],
];

// In upper case, both Greek sigmas are one letter, as are ß and ss. In Cyrillic a mark makes another letter, as in й
// and ї, but ё is commonly written е.
function fold(text) {
  const typed = AS_TYPED.reduce((result, [pattern, plain]) => result.replace(pattern, plain), text);
  const upper = typed.normalize("NFKD").toLowerCase().toUpperCase().replace(/\s+/g, " ");
  return upper.replace(LATIN_OR_GREEK_ACCENTS, "").normalize("NFC").replace(OPTIONAL_MARKS, "").replaceAll("Ё", "Е");
}

// A text is searched with its id and the labels of its relations.
function holds(item, query, arrows) {
  item.folded ??= `${fold(item.text)}\n${fold(item.id)}`;
  return item.folded.includes(query) || arrows.some((arrow) => (arrow.folded ??= fold(arrow.label)).includes(query));
}

function highlight(node, query) {
  if (!query || !node) return;
  const starts = [], ends = [];  // For each unit of the folded text, where its character lies in the node.
  let folded = "", last = "";
  for (const { segment, index } of graphemes.segment(node.data)) {
    const next = fold(segment);
    if (next !== " " || last !== " ") folded += next;
    last = next || last;
    while (starts.length < folded.length) {
      starts.push(index);
      ends.push(index + segment.length);
    }
  }
  for (let at = folded.indexOf(query); at >= 0; at = folded.indexOf(query, at + query.length)) {
    const [startOffset, endOffset] = [starts[at], ends[at + query.length - 1]];
    hits.add(new StaticRange({ startContainer: node, startOffset, endContainer: node, endOffset }));
  }
}

function boxOfHit({ startContainer, startOffset, endOffset }) {
  return rangeOver(startContainer, startOffset, endOffset).getBoundingClientRect();
}

// Go on by `step` hits from the top of the page down, and say whether there was one to go to.
function goToHit(step) {
  const placed = [...hits].map((hit) => ({ hit, box: boxOfHit(hit) })).filter(({ box }) => box.height);
  placed.sort((one, other) => one.box.top - other.box.top);
  const next = placed[placed.findIndex(({ hit }) => currentHit.has(hit)) + step];
  if (!next) return false;
  currentHit.clear();
  currentHit.add(next.hit);
  bringIntoView(next.box);
  return true;
}

// Captions are made anew at each drawing.
function forgetRemovedHits() {
  for (const hit of hits) if (!hit.startContainer.isConnected) hits.delete(hit);
}

function clearHits() {
  hits.clear();
  currentHit.clear();
}
