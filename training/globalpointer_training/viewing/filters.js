// Which texts pass the filters, in what order, and which of their marks and arrows are lit.
// `filter` has each control's value under its id. An empty one lets everything pass.
"use strict";

const ENTITY_ERRORS = { missed: "missed", false_hit: "false hit", wrong_type: "wrong type", wrong_boundary: "wrong boundary" };
const ERRORS = { ...ENTITY_ERRORS, wrong_relation: "wrong relation" };
const CHANGES = {
  fixed: "fixed", broken: "broken", wrong_removed: "wrong predictions removed", wrong_added: "wrong predictions added",
};
const KINDS = {
  entities: {},
  errors: { errors: "all errors", ...ERRORS },
  against: { ...CHANGES, errors: "all errors", ...ERRORS },
  audit: { add: "add", remove: "remove", relabel: "relabel", move: "move" },
};
const NO_FINDING = -2;  // Below every rank.

function isOfKind(finding, kind) {
  return !kind || finding.kind === kind || (kind === "errors" && finding.kind in ERRORS);
}

function isArrowDrawn(arrow, filter) {
  return filter.arrows && (!filter.relation || arrow.label === filter.relation);
}

// The texts that pass all filters but that of the kind, each with its marks, arrows and findings that do.
// An arrow or a finding is of a type if either of its marks is.
function rowsFor({ documents, groups, market }, filter) {
  const isInGroup = (key, value, number) => !key || !value || groups[key][number] === value;
  const isOfType = (mark) => !filter.type || mark.label === filter.type;
  return documents.flatMap((item, number) => {
    if (!isInGroup(market, filter.market, number) || !isInGroup(filter.key, filter.value, number)) return [];
    const anyOfType = (indices) => indices.some((index) => isOfType(item.marks[index]));
    const arrows = item.arrows.filter((arrow) => isArrowDrawn(arrow, filter) && anyOfType([arrow.head, arrow.tail]));
    if (filter.query && !holds(item, filter.query, arrows)) return [];
    const passes = (finding) => finding.arrow === undefined ? !filter.relation : isArrowDrawn(item.arrows[finding.arrow], filter);
    const findings = item.findings.filter((finding) => anyOfType(finding.marks) && passes(finding));
    const marks = filter.relation ? endsOf(item, arrows) : item.marks.filter(isOfType);
    return [{ item, number, marks, arrows, findings }];
  });
}

function endsOf({ marks }, arrows) {
  return arrows.flatMap(({ head, tail }) => [marks[head], marks[tail]]);
}

// Of those, the ones to show. Where two texts' first findings rank alike, the one with more findings comes first.
function chooseRows(rows, filter) {
  const isNarrowed = filter.type || filter.kind || filter.relation;
  const kept = rows.map((row) => narrowToKind(row, filter.kind)).filter((row) => row.lit.length || !isNarrowed);
  if (filter.order !== "") return kept;
  return kept.sort((one, other) => other.rank - one.rank || other.findings.length - one.findings.length);
}

function narrowToKind({ item, number, marks, arrows, findings: all }, kind) {
  const findings = all.filter((finding) => isOfKind(finding, kind));
  const found = findings.flatMap((finding) => [
    ...finding.marks.map((index) => item.marks[index]),
    ...finding.arrow === undefined ? [] : [item.arrows[finding.arrow]],
  ]);
  const rank = findings.reduce((best, finding) => Math.max(best, finding.rank), NO_FINDING);
  return { item, number, findings, rank, lit: kind ? found : found.concat(marks, arrows) };
}
