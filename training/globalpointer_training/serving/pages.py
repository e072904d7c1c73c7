"""The two pages for people. Each is whole in itself, and loads nothing from any other host."""

import json
from html import escape
from importlib.resources import files
from typing import Any

from ..viewing.page import asset, drawing_script


def try_page() -> str:
    script = drawing_script() + _own("try.js")
    return _page(f"{_own('try.html')}<script>{script}</script>")


def docs_page(api: dict[str, Any]) -> str:
    """An OpenAPI description's routes, and then the fields of their bodies."""
    parts = ['<header><h1>GlobalPointer API</h1><a href="openapi.json">openapi.json</a></header>']
    for path, operations in api["paths"].items():
        for method, operation in operations.items():
            body = operation.get("requestBody", {}).get("content", {}).get("application/json")
            takes = f"<p>Body: {_type(body['schema'])}</p>" if body else ""
            parts.append(
                f"<article><h2>{method.upper()} {path}</h2><p>{escape(operation['summary'])}</p>{takes}</article>"
            )
    for name, schema in api["components"]["schemas"].items():
        rows = "".join(
            f"<tr><th>{key}{' (required)' * (key in schema.get('required', ()))}"
            f"<td>{_type(field)}<td>{escape(field.get('description', ''))}"
            for key, field in schema["properties"].items()
        )
        parts.append(f'<article><h2 id="{name}">{name}</h2><table>{rows}</table></article>')
    return _page("\n".join(parts))


def _type(schema: dict[str, Any]) -> str:
    if name := schema.get("$ref", "").rpartition("/")[2]:
        return f'<a href="#{name}">{name}</a>'
    if "anyOf" in schema:
        return " or ".join(map(_type, schema["anyOf"]))
    if "enum" in schema:
        return " or ".join(map(json.dumps, schema["enum"]))
    return f"array of {_type(schema['items'])}" if "items" in schema else schema.get("type", "anything")


def _page(body: str) -> str:
    return _own("frame.html").format(style=asset("page.css"), body=body)


def _own(name: str) -> str:
    return (files(__package__) / name).read_text("utf-8")
