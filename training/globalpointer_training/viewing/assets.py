"""The viewer's files, which the server's page shares."""

from importlib.resources import files

_DRAWING_SCRIPTS = ("elements.js", "lines.js", "lanes.js", "bars.js", "arrows.js", "details.js", "drawing.js")


def asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def drawing_script() -> str:
    """All that a page needs to draw texts with `makeView`, `huesOf` and `draw`."""
    return "\n".join(map(asset, _DRAWING_SCRIPTS))
