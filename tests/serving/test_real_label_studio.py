"""The real Label Studio on loopback, in an environment of its own. GLOBALPOINTER_LABEL_STUDIO may name one to reuse."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest
from servers import LABEL_CONFIG, Client, serving

from processes import TESTS

pytestmark = pytest.mark.slow

TOKEN, KEY = "a-token-for-tests", "sésame"
MANUAL = (TESTS.parent / "docs/reference/other-tools.md").read_text("utf-8")
SETTINGS = {
    # The manual's own settings, which let it reach a backend on 127.0.0.1.
    **dict(re.findall(r"^export (\w+_BANNED_SUBNETS)=(.+)", MANUAL, re.MULTILINE)),
    # It must reach nothing but loopback.
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "FEATURE_FLAGS_OFFLINE": "true",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class LabelStudio(Client):
    timeout = 600

    def call(self, path, body=None, method=None):
        headers = {"Authorization": f"Token {TOKEN}", "Content-Type": "application/json"}
        status, answer = self.ask(f"/api/{path}", body and json.dumps(body), headers, method)
        assert status < 300, answer
        return answer

    def project(self, titles, port):
        number = self.call("projects", {"title": "Shop", "label_config": LABEL_CONFIG})["id"]
        self.call(f"projects/{number}/import", [{"data": {"title": title}} for title in titles])
        key = {"auth_method": "BASIC_AUTH", "basic_auth_user": "any", "basic_auth_pass": KEY}
        self.call("ml", {"project": number, "url": f"http://127.0.0.1:{port}", "title": "GlobalPointer", **key})
        return number

    def retrieve(self, project):
        """Presses "Retrieve predictions" for all tasks, and gives all that the project then has."""
        selection = {"selectedItems": {"all": True, "excluded": []}}
        self.call(f"dm/actions?id=retrieve_tasks_predictions&project={project}", selection)
        return self.call(f"predictions?project={project}")


@pytest.fixture(scope="module")
def data_folder():
    """In memory if that can be, since it waits for the disk several times for each prediction that it stores."""
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as folder:
        yield folder


@pytest.fixture(scope="module")
def label_studio(tmp_path_factory, data_folder):
    folder, port = tmp_path_factory.mktemp("label-studio"), free_port()
    alone = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment = Path(os.environ.get("GLOBALPOINTER_LABEL_STUDIO") or folder / "venv")
    if not (environment / "bin/label-studio").exists():
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--python", sys.executable, environment], check=True, env=alone)
        subprocess.run([*uv, "pip", "install", "--python", environment, "label-studio==1.23.*"], check=True, env=alone)
    command = [environment / "bin/label-studio", "start", "--no-browser", "--data-dir", data_folder]
    command += ["--internal-host", "127.0.0.1", "--port", str(port), "--enable-legacy-api-token"]
    command += ["--username", "user@example.com", "--password", "a-password-for-tests", "--user-token", TOKEN]
    settings = alone | SETTINGS | {"XDG_DATA_HOME": str(folder), "XDG_CONFIG_HOME": str(folder)}
    log = folder / "log.txt"
    with (
        log.open("w") as file,
        subprocess.Popen(command, env=settings, cwd=folder, stdout=file, stderr=file) as process,
    ):
        try:
            client, deadline = LabelStudio(port), time.monotonic() + 600
            while not is_up(client):
                assert process.poll() is None, log.read_text()[-3000:]
                assert time.monotonic() < deadline
                time.sleep(0.5)
            yield client
        finally:
            process.kill()


def is_up(client):
    with suppress(ConnectionError):
        return client.ask("/health")[0] == 200
    return False


def test_it_asks_again_only_when_the_answers_may_have_changed(label_studio, exported, trained, tmp_path):
    def retrieve(model, **options):
        with serving(model, KEY, port, **options):
            predictions = label_studio.retrieve(project)
        newest = max(predictions, key=lambda prediction: prediction["id"])
        return len(predictions), [region["value"]["labels"][0] for region in newest["result"]]

    port = free_port()
    with serving(exported, KEY, port):
        project = label_studio.project(["red Acme boots"], port)
    assert retrieve(exported) == (1, ["Colour", "BRAND"])
    assert retrieve(shutil.copytree(exported, tmp_path / "copy", copy_function=shutil.copyfile)) == (
        1,
        ["Colour", "BRAND"],
    )
    assert retrieve(exported, types=["BRAND"]) == (2, ["BRAND"])
    assert retrieve(trained) == (3, ["Colour", "BRAND"])
    label_studio.call(f"projects/{project}", {"label_config": LABEL_CONFIG.replace("SIZE", "PRODUCT")}, "PATCH")
    assert retrieve(trained) == (4, ["Colour", "PRODUCT", "BRAND"])


def test_it_stores_a_batch_of_more_than_1024_tasks_and_2_megabytes(label_studio, exported):
    titles = ["red Acme boots"] * 525 + ["red Acme boots" + " free shipping today" * 200] * 500
    with serving(exported, KEY) as server:
        predictions = label_studio.retrieve(label_studio.project(titles, server.port))
    assert len({prediction["task"] for prediction in predictions}) == len(predictions) == len(titles)


def test_a_bad_task_spoils_no_other(label_studio, exported, warnings_logged):
    with serving(exported, KEY) as server:
        project = label_studio.project(["red Acme boots", ["sesame"], 501, "blue Tamsa hat"], server.port)
        predictions = sorted(label_studio.retrieve(project), key=lambda prediction: prediction["task"])
    first, number, last = ([region["value"]["text"] for region in each["result"]] for each in predictions)
    assert (first, last) == (["red", "Acme"], ["blue", "Tamsa"])
    assert all(word in "501" for word in number)
    assert f"task {predictions[0]['task'] + 1} with 422" in warnings_logged()
    assert "sesame" not in warnings_logged()
