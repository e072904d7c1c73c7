"""Documents for the page, and ways to look at it."""

from toys import document

BOXES = "nodes => nodes.map(node => node.getBoundingClientRect().toJSON())"
SETTLE = "async () => { for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame) }"
BOX_OF_WORD = """word => {
    const node = document.querySelector(".text").firstChild, range = new Range(), start = node.data.indexOf(word);
    range.setStart(node, start);
    range.setEnd(node, start + word.length);
    return range.getBoundingClientRect().toJSON();
}"""

# The entities with a character that has no bar of theirs between its own line and the next,
# and those with a caption that lies on any words.
MISPLACED = """() => drawn.flatMap((view) => {
    const range = new Range(), node = view.text.firstChild;
    const boxesAt = (start, end) => {
        range.setStart(node, start);
        range.setEnd(node, end);
        return [...range.getClientRects()].filter((box) => box.width);
    };
    const words = [...node.data.matchAll(/\\S+/g)].flatMap(({ 0: word, index }) => boxesAt(index, index + word.length));
    const partsOf = (mark, selector) => [...view.subjects]
        .filter(([part, subject]) => subject === mark && part.matches(selector))
        .map(([part]) => part.getBoundingClientRect());
    const isUnder = (bar, box) => bar.left < box.left + 2 && box.right - 2 < bar.right && box.bottom - 2 <= bar.top
        && !words.some((word) => box.bottom < word.top && word.top < bar.bottom);
    const isOnWords = (box) => words.some((word) => word.top < box.bottom - 1 && box.top + 1 < word.bottom);
    return view.item.marks.filter((mark) => {
        const letters = [...node.data.slice(mark.start, mark.end).matchAll(/\\S/g)]
            .flatMap(({ index }) => boxesAt(mark.start + index, mark.start + index + 1));
        const bars = partsOf(mark, ".bar"), isBarred = (box) => bars.some((bar) => isUnder(bar, box));
        return !letters.every(isBarred) || partsOf(mark, ".caption").some(isOnWords);
    }).map((mark) => node.data.slice(mark.start, mark.end));
})"""


def guess(text, *entities, score):
    item = document(text, *entities)
    return item | {"entities": [entity | {"score": score} for entity in item["entities"]]}


def related(text, *relations):
    item = document(text, ("red", "COLOR"), ("hat", "PRODUCT"), ("Acme", "BRAND"))
    return item | {"relations": [dict(zip(("head", "tail", "label"), row, strict=True)) for row in relations]}


def shown(page, selector):
    return page.locator(selector).all_text_contents()


def boxes(page, selector):
    return page.eval_on_selector_all(selector, BOXES)


def overlap(one, other):
    across = min(one["right"], other["right"]) - max(one["left"], other["left"])
    down = min(one["bottom"], other["bottom"]) - max(one["top"], other["top"])
    return across > 0.5 and down > 0.5


def resize(page, width):
    page.set_viewport_size({"width": width, "height": 600})
    page.evaluate(SETTLE)


def misplaced(page):
    """For texts with no emoji, whose offsets are the same in the browser."""
    return page.evaluate(MISPLACED)
