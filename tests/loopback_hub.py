"""Enough of the Hub's HTTP interface for the real client to push and pull."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

# Put before a script, this fails it if it looks up any other host.
LOOPBACK_ONLY = """import sys
def refuse(event, arguments):
    assert event != "socket.getaddrinfo" or arguments[0] == "127.0.0.1", f"Not on loopback: {arguments[0]}"
sys.addaudithook(refuse)
"""


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repositories, self.private, self.requests = {}, set(), []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def at(self, name, revision):
        """A repository's files. A tag is kept as "name@tag", and also answers to its commit."""
        for key, files in self.repositories.items():
            if key == f"{name}@{revision}" or (key.startswith(f"{name}@") and _commit(files) == revision):
                return files
        return self.repositories.get(name)

    def environment(self, home):
        flags = {"HF_HUB_DISABLE_XET": 1, "HF_HUB_DISABLE_TELEMETRY": 1, "NO_PROXY": "127.0.0.1"}
        return {"HF_ENDPOINT": self.url, "HF_TOKEN": "dummy", "HF_HOME": home, "HF_HUB_CACHE": home / "hub", **flags}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        repositories, url = self.server.repositories, self.server.url
        match urlsplit(self.path).path.split("/")[2:]:
            case ["repos", "create"]:
                request = json.loads(body)
                name = f"{request.get('organization') or 'you'}/{request['name']}"
                if name not in repositories and (request.get("private") or request.get("visibility") == "private"):
                    self.server.private.add(name)
                repositories.setdefault(name, {})
                self._send({"url": f"{url}/{name}"})
            case ["models", _, _, "preupload", _]:
                files = json.loads(body)["files"]
                self._send(
                    {"files": [{"path": f["path"], "uploadMode": "regular", "shouldIgnore": False} for f in files]}
                )
            case ["models", owner, name, "commit", _]:
                files = repositories[f"{owner}/{name}"]
                for line in map(json.loads, body.splitlines()):
                    if line["key"] == "file":
                        files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
                    elif line["key"] == "deletedFile":
                        del files[line["value"]["path"]]
                self._send({"commitUrl": f"{url}/{owner}/{name}/commit/{_commit(files)}", "commitOid": _commit(files)})
            case _:
                self._send({})

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.server.requests.append(path)
        parts = re.fullmatch(r"(/api)?(?:/models|/datasets)?/([^/]+/[^/]+)(?:/(\w+)/([^/]+)/?(.*))?", path)
        is_api, name, action, revision, file = parts.groups() if parts else (None,) * 5
        files = self.server.at(name, revision)
        if files is None:
            self._send({}, 404, {"X-Error-Code": "RepoNotFound"})
        elif is_api and action != "tree":
            self._send(
                {
                    "id": name,
                    "private": name in self.server.private,
                    "sha": _commit(files),
                    "tags": [],
                    "siblings": [{"rfilename": path} for path in files],
                }
            )
        elif is_api and not file:
            self._send(
                [{"type": "file", "path": p, "size": len(data), "oid": _digest(data)} for p, data in files.items()]
            )
        elif file in files:
            self._send(files[file], 200, {"ETag": f'"{_digest(files[file])}"', "X-Repo-Commit": _commit(files)})
        else:
            self._send({}, 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": _commit(files)})

    do_HEAD = do_GET

    def _send(self, content, status=200, headers=()):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def _digest(data):
    return hashlib.sha1(data).hexdigest()


def _commit(files):
    return _digest(b"".join(files.values()))
