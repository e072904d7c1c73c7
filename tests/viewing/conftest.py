"""A real Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def show(browser, tmp_path):
    """Opens some HTML. The test fails if its script fails or it asks for any other file."""
    page, problems = browser.new_page(viewport={"width": 700, "height": 600}), []
    page.on("pageerror", problems.append)
    page.on(
        "request", lambda request: request.url.partition("#")[0].endswith("page.html") or problems.append(request.url)
    )

    def show(html):
        (tmp_path / "page.html").write_text(html, "utf-8")
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield show
    page.close()
    assert problems == []
