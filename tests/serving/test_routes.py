"""Each route, through its real client where there is one."""

import base64
import json
import shutil
import tarfile

import numpy as np
import openai
import pytest
from huggingface_hub import InferenceClient
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families
from servers import approximately, serving

from globalpointer_training import embed, load_pipeline
from modeling_globalpointer.spans import Span
from processes import TESTS
from toys import found, queries

TEXT = "buy red Acme boots"
LONG_TEXT = " ".join(item["text"] for item in queries(200))
TEXTS = [LONG_TEXT, TEXT, "", "blue Norvik hat today \U0001f600"]
LABEL_CONFIG = """<View>
  <Labels name="tags" toName="shown">
    <Label value="BRAND"/> <Label value="Colour" predicted_values="COLOR"/> <Label value="SIZE"/>
  </Labels>
  <Text name="shown" value="$title"/>
</View>"""


@pytest.fixture(scope="module")
def server(trained):
    with serving(trained, max_body_bytes=100_000, max_texts=8, max_token_vectors=4000) as client:
        yield client


@pytest.fixture(scope="module")
def ner(trained):
    return load_pipeline(trained, precision="fp32")


def mean_vectors(model):
    return np.array([row["vector"] for row in embed(model, TEXTS, normalize=True)])


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"threshold": 0.001, "overlap": "nested", "stride": 7},
        {"threshold": {"COLOR": 1}, "shape": "tree"},
        {"shape": "segments", "types": ["BRAND", "COLOR"], "ignore_labels": ["O", "COLOR"]},
    ],
)
def test_entities_are_the_pipelines(server, ner, parameters):
    assert server.answer("/", {"inputs": TEXTS, "parameters": parameters}) == approximately(ner(TEXTS, **parameters))


def test_the_hubs_client(server, trained):
    client = InferenceClient(server.url, token="unused", provider="hf-inference")
    entities = client.token_classification(TEXT, aggregation_strategy="simple", ignore_labels=["PRODUCT"], stride=3)
    assert [(e.word, e.entity_group, e.start) for e in entities] == [("red", "COLOR", 4), ("Acme", "BRAND", 8)]
    assert client.health_check()
    assert client.get_endpoint_info().items() >= {"model_id": "shop", "max_client_batch_size": 8}.items()
    vectors = InferenceClient(f"{server.url}/embed", token="unused").feature_extraction(TEXTS, truncate=True)
    np.testing.assert_allclose(vectors, mean_vectors(trained), atol=1e-5)


def test_token_vectors_cover_each_token_once(server, tokenizer):
    tokens = server.answer("/embed_all", {"inputs": TEXTS})
    assert list(map(len, tokens)) == [len(ids) for ids in tokenizer(TEXTS).input_ids]
    means = server.answer("/embed", {"inputs": TEXTS, "normalize": False})
    np.testing.assert_allclose([np.mean(vectors, 0) for vectors in tokens], means, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float"}])
def test_openais_client(server, trained, tokenizer, options):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused") as client:
        answer = client.embeddings.create(model="any", input=TEXTS, **options)
        [short] = client.embeddings.create(model="any", input=TEXT, dimensions=4, **options).data
        with pytest.raises(openai.UnprocessableEntityError, match="valid string"):
            client.embeddings.create(model="any", input=[[1, 2]])
    np.testing.assert_allclose([item.embedding for item in answer.data], mean_vectors(trained), atol=1e-5)
    assert answer.usage.total_tokens == sum(map(len, tokenizer(TEXTS).input_ids))
    assert (len(short.embedding), np.linalg.norm(short.embedding)) == (4, pytest.approx(1))


def test_label_studio_gets_its_own_names(server, warnings_logged):
    """The requests of Label Studio 1.23's `MLApi`."""
    setup = {"project": "1.1", "schema": LABEL_CONFIG, "hostname": "", "access_token": "secret", "extra_params": None}
    version = server.answer("/setup", setup)["model_version"]
    assert "no <Label> for ['PRODUCT']" in warnings_logged()
    tasks = [{"id": 1, "data": {"title": TEXTS[3], "text": TEXT}}, {"id": 2, "data": {"$undefined$": ""}}]
    request = {"tasks": tasks, "project": "1.1", "label_config": LABEL_CONFIG, "params": {"context": None}}
    first, second = server.answer("/predict", request)["results"]
    assert [region["value"] for region in first["result"]] == [
        {"start": 0, "end": 4, "text": "blue", "labels": ["Colour"]},
        {"start": 5, "end": 11, "text": "Norvik", "labels": ["BRAND"]},
    ]
    assert {(r["from_name"], r["to_name"], r["type"]) for r in first["result"]} == {("tags", "shown", "labels")}
    assert (first["model_version"], first["score"] > 0.5, second["result"]) == (version, True, [])
    assert server.answer("/webhook", {"action": "START_TRAINING", "project": {"id": 1}}) == {"status": "ignored"}


def with_parameters(**parameters):
    return {"inputs": TEXT, "parameters": parameters}


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/", b"", 400, "Invalid JSON"),
        ("/", b'{"inputs": "\xff"}', 400, "Invalid JSON"),
        ("/", {"inputs": "a\ud800"}, 400, "Invalid JSON"),
        ("/", b"[" * 50_000, 400, "recursion limit"),
        ("/", b'{"inputs": ' + b"9" * 9000 + b"}", 400, "out of range"),
        ("/", b"[]", 422, "object"),
        ("/", {}, 422, "inputs: Field required"),
        ("/", {"inputs": [TEXT, None]}, 422, "item 1 is neither a string"),
        ("/", {"inputs": TEXT, "options": {}}, 422, "options"),
        ("/", with_parameters(treshold=0.1), 422, "Did you mean 'threshold'?"),
        ("/", with_parameters(threshold=float("nan")), 422, "threshold"),
        ("/", with_parameters(threshold=10**400), 422, "threshold"),
        ("/", with_parameters(threshold="high"), 422, "threshold"),
        ("/", with_parameters(stride=10**400), 422, "too large"),
        ("/", with_parameters(stride=10**6), 422, "1000000"),
        ("/", with_parameters(types=["SIZE"]), 422, "no type 'SIZE'"),
        ("/", with_parameters(ignore_labels="BRAND"), 422, "ignore_labels"),
        ("/", with_parameters(shape="round"), 422, "shape"),
        ("/", {"inputs": [""] * 9}, 413, "--max-texts"),
        ("/", {"inputs": "a" * 100_000}, 413, "--max-body-bytes"),
        ("/", iter([b" " * 1000] * 101), 413, "--max-body-bytes"),
        ("/embed", {"inputs": TEXT, "dimensions": 10**400}, 422, "at most 32"),
        ("/embed", {"inputs": TEXT, "prompt_name": "query"}, 422, "prompt_name"),
        ("/embed_all", {"inputs": [LONG_TEXT] * 4}, 413, "--max-token-vectors"),
        ("/setup", {"schema": "<View>"}, 422, "not valid XML"),
        ("/setup", {"schema": "<!DOCTYPE View []><View/>"}, 422, "DOCTYPE"),
        ("/setup", {"schema": "<View/>"}, 422, "BRAND"),
        ("/predict", {"label_config": LABEL_CONFIG, "tasks": [{"data": {"title": 3}}]}, 422, "'title'"),
        ("/embed", None, 405, "/docs"),
        ("/nowhere", None, 404, "/docs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_why(server, path, body, status, cause):
    code, answer = server.ask(path, body)
    assert (code, answer["error_type"]) == (status, "Validation")
    assert cause in answer["error"]


def test_a_tree_too_deep_for_json_is_refused(server, monkeypatch):
    onion = {Span(start, 1000 - start, "BRAND"): 0.9 for start in range(400)}
    monkeypatch.setattr(server.service.predictor, "find", lambda *_: ([onion], None))
    assert server.ask("/", with_parameters(shape="tree"))[0] == 422


def test_metrics_count_answers_and_refusals(server):
    def read():
        families = text_string_to_metric_families(server.answer("/metrics"))
        values = {sample.name: sample.value for family in families for sample in family.samples}
        return np.array([values.get(name, 0) for name in ("te_request_duration_count", "te_request_failure_total")])

    before = read()
    assert [server.ask("/", body)[0] for body in ({"inputs": TEXT}, {"inputs": []}, {})] == [200, 200, 422]
    assert list(read() - before) == [2, 1]


def test_a_bare_encoder_gives_only_vectors(encoder):
    with serving(encoder) as server:
        vectors = InferenceClient(server.url, token="unused").feature_extraction(TEXTS)
        assert (server.ask("/setup", {"schema": LABEL_CONFIG})[0], server.answer("/info")["labels"]) == (404, [])
    np.testing.assert_allclose(vectors, mean_vectors(encoder), atol=1e-5)


def test_an_export_of_format_1_gives_only_entities(tmp_path):
    with tarfile.open(TESTS / "released/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with serving(tmp_path / "export") as server:
        status, answer = server.ask("/embed", {"inputs": TEXTS})
        assert (status, "Export it again" in answer["error"]) == (422, True)
        assert found(server.answer("/", {"inputs": TEXT})) == found(load_pipeline(tmp_path / "export")(TEXT)) != []


@pytest.fixture(scope="module")
def locked(trained):
    with serving(trained, api_key="sesame") as client:
        yield client


def test_a_key_guards_the_model(locked):
    keys = ["", "Bearer sesam", "Basic é", "Bearer sesame", f"Basic {base64.b64encode(b'any:sesame').decode()}"]
    assert [locked.ask("/", {"inputs": ""}, {"Authorization": key})[0] for key in keys] == [401, 401, 401, 200, 200]
    assert [locked.ask(path)[0] for path in ("/info", "/health")] == [401, 200]


def test_the_pages_in_chromium(locked):
    if not (path := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    text, problems = f"<img src=x> {TEXT}", []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=path, args=flags).new_page()
        page.on("pageerror", problems.append)
        page.on("request", lambda request: request.url.startswith(locked.url) or problems.append(request.url))
        page.goto(locked.url)
        page.get_by_label("Text").fill(text)
        expect(page.get_by_role("alert")).to_contain_text("API key")
        page.get_by_label("API key").fill("sesame")
        _, entities = locked.ask("/", {"inputs": text}, {"Authorization": "Bearer sesame"})
        expect(page.locator(".caption bdi")).to_have_count(len(entities))
        assert set(page.locator(".caption bdi").all_text_contents()) == {"COLOR", "PRODUCT", "BRAND"}
        assert (page.locator(".text").text_content(), page.locator("img").count()) == (text, 0)
        page.get_by_role("link", name="API").click()
        expect(page.locator("body")).to_contain_text("POST /v1/embeddings")
        expect(page.get_by_role("row").filter(has_text="ignore_labels")).to_contain_text("array of string")
    assert problems == []


def test_every_reference_in_the_openapi_description_leads_somewhere(server):
    api = server.answer("/openapi.json")
    named = {part.partition('"')[0] for part in json.dumps(api).split("#/components/schemas/")[1:]}
    assert named == api["components"]["schemas"].keys() >= {"EntityRequest", "Parameters", "Error"}


def test_entities_get_their_catalogue_ids(trained):
    with serving(trained, terms=[{"term": "Acmee", "label": "BRAND", "id": "007"}]) as client:
        entities = client.answer("/", {"inputs": "red Acme hat"})
    assert [(entity["word"], entity["id"]) for entity in entities] == [
        ("red", None),
        ("Acme hat", None),
        ("Acme", "007"),
    ]
