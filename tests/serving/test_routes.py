"""Each route, through its real client where there is one."""

import base64
import tarfile

import numpy as np
import openai
import pytest
import tiktoken
from huggingface_hub import InferenceClient
from prometheus_client.parser import text_string_to_metric_families
from servers import LABEL_CONFIG, approximately, serving

from globalpointer_training import embed, load_pipeline
from globalpointer_training.formats.offsets import UNITS
from modeling_globalpointer.answers.candidates import CandidateSpans, SpanTable
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.answers.steps import Selection
from modeling_globalpointer.text.spans import Span
from processes import TESTS
from toys import found, queries

TEXT = "buy red Acme boots"
LONG_TEXT = " ".join(item["text"] for item in queries(200))
TEXTS = [LONG_TEXT, TEXT, "", "blue Norvik hat today \U0001f600"]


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


def entities_in(answer):
    if isinstance(answer, list):
        return [entity for part in answer for entity in entities_in(part)]
    return [answer] * ("word" in answer) + entities_in([value for value in answer.values() if isinstance(value, list)])


CUTS = {
    "characters": lambda text, start, end: text[start:end],
    "utf-16": lambda text, start, end: text.encode("utf-16-le")[2 * start : 2 * end].decode("utf-16-le"),
    "bytes": lambda text, start, end: text.encode()[start:end].decode(),
    "crlf-once": lambda text, start, end: text.replace("\r\n", "\0")[start:end].replace("\0", "\r\n"),
}


@pytest.mark.parametrize(
    "parameters", [{}, {"shape": "tree"}, {"shape": "segments"}, {"overlap": "cover", "alternatives": 3}]
)
@pytest.mark.parametrize("unit", UNITS)
def test_offsets_count_what_the_client_asks_for(server, unit, parameters):
    text = "🔥 é 靴\r\nbuy red Acme boots 👍🏽\r\n blue Norvik hat"
    for texts in ([text], [text, " " * 2000 + text]):
        answers = server.answer("/", {"inputs": texts, "parameters": parameters | {"offsets": unit}})
        for each, entities in zip(texts, map(entities_in, answers), strict=True):
            assert [CUTS[unit](each, e["start"], e["end"]) for e in entities] == [e["word"] for e in entities] != []


def test_the_hubs_client(server, trained):
    client = InferenceClient(server.url, token="unused", provider="hf-inference")
    entities = client.token_classification(TEXT, aggregation_strategy="simple", ignore_labels=["PRODUCT"], stride=3)
    assert [(e.word, e.entity_group, e.start) for e in entities] == [("red", "COLOR", 4), ("Acme", "BRAND", 8)]
    assert client.health_check()
    assert client.get_endpoint_info().items() >= {"served_model_name": "shop", "max_client_batch_size": 8}.items()
    client = InferenceClient(f"{server.url}/embed", token="unused")
    vectors = client.feature_extraction(TEXTS, truncate=True, encoding_format="float")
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
        with pytest.raises(openai.UnprocessableEntityError, match="not token ids"):
            client.embeddings.create(model="any", input=[[1, 2]])
    np.testing.assert_allclose([item.embedding for item in answer.data], mean_vectors(trained), atol=1e-5)
    assert answer.usage.total_tokens == sum(map(len, tokenizer(TEXTS).input_ids))
    assert (len(short.embedding), np.linalg.norm(short.embedding)) == (4, pytest.approx(1))


def test_langchains_client_is_told_to_send_texts(server, trained, monkeypatch):
    from langchain_openai import OpenAIEmbeddings

    # OpenAI's own vocabulary would be downloaded.
    vocabulary = tiktoken.Encoding(
        "bytes", pat_str=".", mergeable_ranks={bytes([n]): n for n in range(256)}, special_tokens={}
    )
    monkeypatch.setattr(tiktoken, "encoding_for_model", lambda _: vocabulary)
    settings = {"base_url": f"{server.url}/v1", "api_key": "unused"}
    with pytest.raises(openai.UnprocessableEntityError, match="check_embedding_ctx_length=False"):
        OpenAIEmbeddings(**settings).embed_query(TEXT)
    vectors = OpenAIEmbeddings(**settings, check_embedding_ctx_length=False).embed_documents(TEXTS)
    np.testing.assert_allclose(vectors, mean_vectors(trained), atol=1e-5)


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
        ("/", with_parameters(offset="utf-16"), 422, "Did you mean 'offsets'?"),
        ("/", with_parameters(market="de"), 422, "A market belongs to its text"),
        ("/", with_parameters(threshold=float("nan")), 422, "threshold"),
        ("/", with_parameters(threshold=10**400), 422, "threshold"),
        ("/", with_parameters(threshold="high"), 422, "threshold"),
        ("/", with_parameters(stride=10**400), 422, "too large"),
        ("/", with_parameters(stride=10**6), 422, "1000000"),
        ("/", with_parameters(types=["SIZE"]), 422, "no type 'SIZE'"),
        ("/", with_parameters(ignore_labels="BRAND"), 422, "ignore_labels"),
        ("/", with_parameters(shape="round"), 422, "shape"),
        ("/", with_parameters(offsets="utf16"), 422, "'utf-16'"),
        ("/", {"inputs": [""] * 9}, 413, "--max-texts"),
        ("/", {"inputs": "a" * 100_000}, 413, "--max-body-bytes"),
        ("/", iter([b" " * 1000] * 101), 413, "--max-body-bytes"),
        ("/embed", {"inputs": TEXT, "dimensions": 10**400}, 422, "at most 32"),
        ("/embed", {"inputs": TEXT, "prompt_name": "query"}, 422, "prompt_name"),
        ("/embed_all", {"inputs": [LONG_TEXT] * 4}, 413, "--max-token-vectors"),
        ("/setup", {"schema": "<View>"}, 422, "not valid XML"),
        ("/setup", {"schema": "<!DOCTYPE View []><View/>"}, 422, "DOCTYPE"),
        ("/setup", {"schema": "<View/>"}, 422, "BRAND"),
        ("/predict", {"label_config": LABEL_CONFIG, "tasks": {}}, 422, "tasks"),
        ("/predict", b"[" * 50_000, 400, "Invalid JSON"),
        ("/predict", b"[" + b"[]," * 900_000 + b"0]", 413, "commas"),
        ("/", with_parameters(threshold=["a"] * 10_001), 413, "10,000 values"),
        ("/embed", None, 405, "/docs"),
        ("/nowhere", None, 404, "/docs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_why(server, path, body, status, cause, warnings_logged):
    code, answer = server.ask(path, body)
    assert (code, answer["error_type"]) == (status, "Validation")
    assert cause in answer["error"]
    assert f"with {status}: {answer['error'][:13]}" in warnings_logged()


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/sesame", None),
        ("/", b'{"inputs": sesame}'),
        ("/", {"inputs": "a", "sesame": 1}),
        ("/", with_parameters(sesame=1)),
        ("/", with_parameters(types=["sesame"])),
        ("/", with_parameters(threshold={"sesame": "high"})),
        ("/setup", {"schema": "<sesame>&sesame;"}),
        ("/predict", {"label_config": LABEL_CONFIG.replace("title", "sesame"), "tasks": [{"id": "sesame"}]}),
    ],
)
def test_the_log_quotes_nothing_of_a_refused_request(server, path, body, warnings_logged):
    server.ask(path, body)
    assert ("Refused" in warnings_logged(), "sesame" in warnings_logged()) == (True, False)


def test_a_fault_of_ours_is_logged_by_its_place(server, monkeypatch, warnings_logged):
    monkeypatch.setattr(Selection, "answers", lambda *_: {}["sesame"])
    assert server.ask("/", {"inputs": TEXT})[0] == 500
    assert ("KeyError at test_routes.py" in warnings_logged(), "sesame" in warnings_logged()) == (True, False)


def test_a_tree_too_deep_for_json_is_refused(server, monkeypatch):
    onion = {Span(start, 1000 - start, "BRAND"): 0.9 for start in range(400)}
    found = CandidateSpans(SpanTable.of([onion], ["BRAND"]))
    monkeypatch.setattr(Predictor, "find", lambda *_: (found, None))
    assert server.ask("/", with_parameters(shape="tree"))[0] == 422


def test_metrics_count_answers_and_refusals(server):
    def read():
        families = text_string_to_metric_families(server.answer("/metrics"))
        samples = [sample for family in families for sample in family.samples]
        names = "te_request_duration_count", "te_request_failure_total"
        return np.array([sum(sample.value for sample in samples if sample.name == name) for name in names])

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


def test_a_missing_key_and_a_wrong_one_are_told_apart(locked):
    missing, wrong = (locked.ask("/info", None, {"Authorization": key})[1]["error"] for key in ("Bearer ", "Bearer x"))
    assert ("needs the API key" in missing, "is wrong" in wrong) == (True, True)


def test_a_key_with_an_accent_works_in_both_encodings_that_clients_use(exported):
    with serving(exported, api_key="sésame") as server:
        keys = [f"Bearer {key}".encode(code) for key in ("sésame", "sèsame") for code in ("utf-8", "latin-1")]
        assert [server.ask("/info", None, {"Authorization": key})[0] for key in keys] == [200, 200, 401, 401]


def test_entities_get_their_catalogue_ids(trained):
    with serving(trained, terms=[{"term": "ACME", "label": "BRAND", "id": "007"}]) as client:
        entities = client.answer("/", {"inputs": "red Acme hat"})
    assert [(entity["word"], entity["id"]) for entity in entities] == [
        ("red", None),
        ("Acme hat", None),
        ("Acme", "007"),
    ]
