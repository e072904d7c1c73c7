// Search that ignores case, accents, width and normal form. Hits are highlighted with no change to the text's node.
"use strict";

const hits = new Highlight(), characters = new Intl.Segmenter();
CSS.highlights.set("hit", hits);

// In upper case, both Greek sigmas are one letter, as are ß and ss.
function fold(text) {
  return text.normalize("NFKD").toLowerCase().toUpperCase().replace(/[\u0300-\u036f]/g, "").normalize("NFC");
}

function highlight(node, query) {
  if (!query || !node) return;
  const starts = [], ends = [];  // For each unit of the folded text, where its character lies in the node.
  let folded = "";
  for (const { segment, index } of characters.segment(node.data)) {
    folded += fold(segment);
    while (starts.length < folded.length) starts.push(index), ends.push(index + segment.length);
  }
  for (let at = folded.indexOf(query); at >= 0; at = folded.indexOf(query, at + query.length)) {
    const [startOffset, endOffset] = [starts[at], ends[at + query.length - 1]];
    hits.add(new StaticRange({ startContainer: node, startOffset, endContainer: node, endOffset }));
  }
}
