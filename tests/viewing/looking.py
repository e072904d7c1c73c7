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
