"""The two pages for people. Each is whole in itself, and loads nothing from any other host."""

import json
import shlex
from html import escape
from importlib.resources import files
from typing import Any

from ...viewing.assets import asset, drawing_script
from ..options import Limits


def try_page() -> str:
    """It learns of the model from /info, so it tells nothing to someone without the key."""
    return _page(f"{_own('try.html')}<script>{drawing_script()}{_own('asking.js')}{_own('try.js')}</script>")


def docs_page(api: dict[str, Any]) -> str:
    """An OpenAPI description: its key and limits, its routes, and then the fields of their bodies and answers."""
    schemas = api["components"]["schemas"]
    limits = {name: schemas["Info"]["properties"][name] for name in Limits.declared()}
    limit_rows = [[_code(name), f"{each['const']:,}", escape(each["description"])] for name, each in limits.items()]
    errors = api["paths"]["/"]["post"]["responses"]
    error_rows = [[status, escape(each["description"])] for status, each in errors.items() if status != "200"]
    parts = [
        '<header><h1>GlobalPointer API</h1><a href=".">Home</a><a href="#limits">Limits</a>'
        '<a href="#errors">Errors</a><a href="openapi.json">openapi.json</a></header>',
        _article("key", "The API key", f"<p>{escape(api['info']['description'])}</p>"),
        *(
            _route(path, method, operation, schemas)
            for path, methods in api["paths"].items()
            for method, operation in methods.items()
        ),
        _article("limits", "Limits", "<p>Each has a flag of the same name.</p>" + _table(limit_rows)),
        _article("errors", "Errors", '<p>Each comes with an <a href="#Error">Error</a>.</p>' + _table(error_rows)),
        *(_article(name, name, _fields(schema)) for name, schema in schemas.items()),
    ]
    return _page("\n".join(parts) + f"<script>{_own('docs.js')}</script>")


def _route(path: str, method: str, operation: dict[str, Any], schemas: dict[str, Any]) -> str:
    [answer] = (each["schema"] for each in operation["responses"]["200"]["content"].values())
    rows = [["Answer", _type(answer)]]
    key = ' --header "Authorization: Bearer $KEY"' if operation.get("security") else ""
    commands = [f"{path}{key}"]
    if "requestBody" in operation:
        body = operation["requestBody"]["content"]["application/json"]["schema"]
        rows.insert(0, ["Body", _type(body)])
        bodies = [json.dumps(example, ensure_ascii=False) for example in schemas[_name(body)]["examples"]]
        commands = [f"{path}{key} --data {shlex.quote(each)}" for each in bodies]
    examples = [f'<pre class="command">curl <span class="address"></span>{escape(each)}</pre>' for each in commands]
    examples += [f"<pre>{escape(json.dumps(example))}</pre>" for example in answer.get("examples", ())]
    content = f"<p>{escape(operation['summary'])}</p>{_table(rows)}{''.join(examples)}"
    return _article(f"{method}{path}", f"{method.upper()} {path}", content)


def _fields(schema: dict[str, Any]) -> str:
    rows = []
    for key, field in schema["properties"].items():
        notes = [escape(field.get("description", ""))]
        if field.get("default") is not None:
            notes.append(f"(default: {_code(json.dumps(field['default'], ensure_ascii=False))})")
        name = _code(key) if key in schema.get("required", ()) else f"{_code(key)} (optional)"
        rows.append([name, _type(field), " ".join(notes)])
    return _table(rows) if rows else "<p>Any object.</p>"


def _type(schema: dict[str, Any]) -> str:
    if name := _name(schema):
        return f'<a href="#{name}">{name}</a>'
    if "enum" in schema or "const" in schema:
        return " or ".join(_code(json.dumps(value)) for value in schema.get("enum") or [schema["const"]])
    if "anyOf" in schema:
        return " or ".join(map(_type, schema["anyOf"]))
    if "items" in schema:
        items = _type(schema["items"])
        return f"array of ({items})" if "anyOf" in schema["items"] else f"array of {items}"
    return schema.get("type", "anything")


def _name(schema: dict[str, Any]) -> str:
    return schema.get("$ref", "").rpartition("/")[2]


def _article(anchor: str, title: str, content: str) -> str:
    return f'<article id="{anchor}"><h2>{title}</h2>{content}</article>'


def _table(rows: list[list[str]]) -> str:
    return "<table>" + "".join(f"<tr><th>{'<td>'.join(row)}" for row in rows) + "</table>"


def _code(text: str) -> str:
    return f"<code>{escape(text)}</code>"


def _page(body: str) -> str:
    return _own("frame.html").format(style=asset("page.css") + _own("pages.css"), body=body)


def _own(name: str) -> str:
    return (files("globalpointer_training.serving") / "static" / name).read_text("utf-8")
