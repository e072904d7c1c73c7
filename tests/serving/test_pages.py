"""The page that tries the model, and the API's description, in a real browser."""

import json
import os
import re
import shutil
import subprocess

import jsonschema
import pytest
from playwright.sync_api import expect, sync_playwright
from servers import Gate, receive, serving

from globalpointer_training import tune

TEXT = "buy red Acme boots"
TERMS = [{"term": "ACME", "label": "BRAND", "id": "007"}]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def page(browser):
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or problems.append(request.url))
    yield page
    page.close()
    assert problems == []


@pytest.fixture(scope="module")
def server(exported):
    with serving(exported, terms=TERMS, threshold=0.35, max_queue=1, max_body_bytes=12_345) as client:
        yield client


@pytest.fixture(scope="module")
def locked(exported):
    with serving(exported, api_key="sésame", types=["BRAND", "COLOR"]) as client:
        yield client


def try_text(page, server, text=TEXT):
    page.goto(server.url)
    page.get_by_label("Text").fill(text)


def expect_result(page, text=TEXT):
    expect(page.locator("main .text")).to_have_text(text)
    expect(page.locator("#notice")).to_have_text("")


def test_it_draws_the_entities_and_shows_their_ids(page, server):
    try_text(page, server, text := f"<img src=x> {TEXT}")
    expect_result(page, text)
    assert set(page.locator(".caption bdi").all_text_contents()) >= {"COLOR", "PRODUCT", "BRAND"}
    expect(page.get_by_role("row").filter(has_text="007")).to_contain_text("BRAND")
    assert page.locator("img").count() == 0


def test_it_shows_the_confidence_and_sends_the_market(page, exported, dev_file, tmp_path):
    tune(model := shutil.copytree(exported, tmp_path / "model"), dev_file)
    rules = [{"term": "buy", "label": "BRAND", "action": "force", "market": "de"}]
    with serving(model, rules=rules) as server:
        try_text(page, server)
        expect(page.get_by_role("table").get_by_text("confidence", exact=True)).to_be_visible()
        expect(page.get_by_role("cell", name="buy", exact=True)).to_have_count(0)
        page.get_by_label("Market").fill("de")
        expect(page.get_by_role("cell", name="buy", exact=True).first).to_be_visible()


def test_it_shows_keys_that_it_has_never_heard_of(page, server):
    entity = {"entity_group": "SIZE", "score": 0.9, "word": "buy", "start": 0, "end": 3}
    answer = {"mood": "calm", "entities": [entity, entity | {"end": 7, "depth": {"value": 2.5, "unit": "<b>fathom"}}]}
    page.goto(server.url)
    page.route(f"{server.url}/", lambda route: route.fulfill(json=answer))
    page.get_by_label("Text").fill(TEXT)
    for name in ("mood", "calm", "depth", "value: 2.5, unit: <b>fathom"):
        expect(page.get_by_role("table").get_by_text(name, exact=True)).to_be_visible()


def test_no_old_result_stays_while_it_waits(page, server, monkeypatch):
    try_text(page, server)
    expect_result(page)
    gate = Gate(server, monkeypatch)
    try:
        page.get_by_label("Text").fill("blue hat")
        expect(page.locator("#waiting")).to_contain_text("Waiting")
        expect(page.locator("main")).to_be_empty()
    finally:
        gate.open()
    expect_result(page, "blue hat")


def test_an_old_error_and_old_details_go_as_soon_as_it_asks_again(page, locked, monkeypatch):
    try_text(page, locked)
    page.get_by_label("API key").fill("wrong")
    expect(page.get_by_role("alert")).to_contain_text("is wrong")
    gate = Gate(locked, monkeypatch)
    try:
        page.get_by_label("API key").fill("sésame")
        expect(page.locator("#notice")).to_have_text("Waiting for the server…")
        expect(page.get_by_label("API key")).to_have_attribute("aria-invalid", "false")
    finally:
        gate.open()
    page.locator(".caption").first.click()
    page.get_by_label("Text").fill("blue hat")
    assert not page.is_visible(".details")


def test_it_follows_the_file_of_rules_with_no_key_pressed(page, exported, tmp_path):
    (rules := tmp_path / "rules.csv").write_text("term,label,action\nzzz,BRAND,force\n")
    forced, market = page.get_by_role("cell", name="buy", exact=True), page.get_by_label("Market")
    with serving(exported, rules=rules) as server:
        try_text(page, server)
        expect_result(page)
        assert (forced.count(), market.is_visible()) == (0, False)
        rules.write_text("term,label,action,market\nbuy,BRAND,force,\nred,BRAND,force,de\n")
        expect(forced.first).to_be_visible()
        expect(market).to_be_visible()
        rules.write_text("term,label,action\nbuy,BRNAD,force\n")
        expect(page.locator("#rules")).to_contain_text(re.compile("earlier rules stay in force.*rules.csv.*BRNAD"))
        rules.write_text("term,label,action\nzzz,BRAND,force\n")
        expect(page.locator("#rules")).to_be_hidden()
        expect(forced).to_have_count(0)


def test_it_draws_each_reading_with_its_probability(page, exported):
    with serving(exported, overlap="cover", alternatives=3) as server:
        readings = server.answer("/", {"inputs": TEXT, "parameters": {"details": True}})["alternatives"]
        try_text(page, server)
        expect(page.locator(".reading")).to_have_count(3)
        for drawn, reading in zip(page.locator(".reading").all(), readings, strict=True):
            probability = float(drawn.locator("h3 b").text_content().split()[1])
            assert probability == pytest.approx(reading["probability"], rel=0.05)
            assert drawn.locator(".caption bdi").all_text_contents() == [e["entity_group"] for e in reading["entities"]]
        assert "entity_group:" not in page.inner_text("main")


def test_it_tries_again_until_a_full_queue_has_room(page, server, monkeypatch):
    gate = Gate(server, monkeypatch)
    [other] = gate.queue_up({"inputs": TEXT})
    try:
        try_text(page, server)
        expect(page.locator("#notice")).to_contain_text("busy with other requests. Trying again")
    finally:
        gate.open()
    receive(other)
    expect_result(page)


def test_it_recovers_when_a_stopped_server_is_back(page, exported):
    with serving(exported) as stopped:
        page.goto(stopped.url)
    page.get_by_label("Text").fill(TEXT)
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    with serving(exported, port=stopped.port):
        expect_result(page)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda route: route.fulfill(status=502, body="<h1>Bad Gateway"), "status 502"),
        (lambda _: None, "not answering"),
    ],
    ids=["a proxy's error", "a hung server"],
)
def test_it_says_what_is_wrong_and_recovers(page, server, fault, message):
    page.goto(server.url)
    is_well = []
    page.route("**", lambda route: route.continue_() if is_well else fault(route))
    page.get_by_label("Text").fill(TEXT)
    expect(page.get_by_role("alert")).to_contain_text(message)
    is_well.append(True)
    expect_result(page)


def test_a_refused_text_gets_the_servers_reason(page, server):
    try_text(page, server, "a" * 20_000)
    expect(page.get_by_role("alert")).to_contain_text("--max-body-bytes")
    expect(page.locator("#waiting")).to_be_empty()


def test_the_key_and_coming_back(page, locked):
    page.goto(locked.url)
    expect(page.get_by_role("alert")).to_contain_text("needs an API key. Enter it in the box")
    page.get_by_label("Text").fill(TEXT)
    page.get_by_label("API key").fill("ключ")
    expect(page.get_by_role("alert")).to_contain_text("is wrong. Correct it in the box")
    page.get_by_label("API key").fill("sésame")
    expect_result(page)
    page.get_by_role("link", name="API").click()
    expect(page.locator("#key")).to_contain_text("needs its API key")
    page.go_back()
    expect_result(page)


def test_the_description_has_this_servers_defaults_and_limits(page, server):
    page.goto(f"{server.url}/docs")
    rows = page.locator("#Parameters, #limits, #Entity").get_by_role("row")
    for name, fact in [
        ("threshold", "default: 0.35"),
        ("shape", '"entities" or "segments" or "tree"'),
        ("overlap", '"nested" or "flat"'),
        ("ignore_labels", "array of string"),
        ("max_body_bytes", "12,345"),
        ("similarity", "number"),
    ]:
        expect(rows.filter(has=page.locator(f"th code:text-is('{name}')"))).to_contain_text(fact)
    assert "any length" not in page.content()


def test_no_link_lands_under_anything(page, server):
    page.set_viewport_size({"width": 380, "height": 600})
    page.goto(f"{server.url}/docs")
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    page.get_by_role("link", name="Parameters").first.click()
    box = page.get_by_role("heading", name="Parameters").bounding_box()
    assert page.evaluate("({x, y}) => document.elementFromPoint(x + 5, y + 5).textContent", box) == "Parameters"


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
@pytest.mark.parametrize("key", [None, "sesame"])
def test_each_example_runs_whatever_the_types_and_its_answer_fits_its_schema(page, exported, tmp_path, key):
    config = shutil.copytree(exported, tmp_path / "model") / "config.json"
    config.write_text(config.read_text().replace("BRAND", "Maker's <&>"))
    with serving(config.parent, api_key=key) as server:
        api = server.answer("/openapi.json")
        page.goto(f"{server.url}/docs")
        for path, methods in api["paths"].items():
            [(method, operation)] = methods.items()
            [(kind, content)] = operation["responses"]["200"]["content"].items()
            for command in page.locator(f"[id='{method}{path}'] .command").all_text_contents() or pytest.fail(path):
                command += " --silent --fail --noproxy '*'"
                printed = subprocess.check_output(command, shell=True, text=True, env=os.environ | {"KEY": "sesame"})
                jsonschema.validate(json.loads(printed) if "json" in kind else printed, content["schema"] | api)
                assert path != "/predict" or '"text":"Acme"' in printed
    commands = " ".join(page.locator(".command").all_text_contents())
    assert all(f'"{name}"' in commands for name in ("parameters", "market", "context"))


def test_the_schemas_name_every_key_of_the_answers(server):
    api = server.answer("/openapi.json")
    schemas = api["components"]["schemas"]
    assert {part.partition('"')[0] for part in json.dumps(api).split("#/components/schemas/")[1:]} == schemas.keys()
    assert server.answer("/info").keys() == schemas["Info"]["properties"].keys()
    for shape in ("entities", "segments", "tree"):
        for entity in server.answer("/", {"inputs": TEXT, "parameters": {"shape": shape}}):
            jsonschema.validate(entity, schemas["Entity"] | api | {"additionalProperties": False})


def test_only_those_with_the_key_learn_the_markets(exported, dev_file, tmp_path):
    tune(model := shutil.copytree(exported, tmp_path / "model"), dev_file)
    config = json.loads((model / "config.json").read_text())
    config["calibration"]["markets"] = {"atlantis": config["calibration"]["overall"]}
    (model / "config.json").write_text(json.dumps(config | {"market": "market", "markets": {"atlantis": {}}}))
    with serving(model, api_key="sesame") as server:
        key = {"Authorization": "Bearer sesame"}
        assert server.ask("/", {"inputs": {"text": TEXT, "market": "atlantis"}}, key)[0] == 200
        assert 'globalpointer_confidence_count{market="atlantis"} 1' in server.ask("/metrics", None, key)[1]
        assert server.ask("/metrics", None, {"Authorization": "Bearer guess"})[0] == 401
        assert "te_request_duration_count 1" in server.answer("/metrics")
        assert not [
            path for path in ("/", "/docs", "/openapi.json", "/metrics") if "atlantis" in str(server.answer(path))
        ]


def test_only_those_with_the_key_learn_the_types(locked):
    assert "COLOR" not in json.dumps(locked.answer("/openapi.json"))
    assert locked.ask("/info", None, {"Authorization": "Bearer sésame"})[1]["defaults"]["types"] == ["BRAND", "COLOR"]
