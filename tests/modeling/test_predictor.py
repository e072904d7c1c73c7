"""The engine, with no network behind it."""

import threading
from itertools import chain, pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from test_loss import problems

from globalpointer_training import load_pipeline
from globalpointer_training.runtime.onnx import decoding as array_decoding
from modeling_globalpointer.nn.decoding import tiled_decode
from modeling_globalpointer.text.batches import Batch, batch_by_length
from processes import python
from toys import queries

WITHOUT_TORCH = """
import sys
sys.modules["torch"] = sys.modules["transformers"] = None
import numpy as np
from tokenizers import Tokenizer
from modeling_globalpointer.answers.backend import Found
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.settings import Settings

class EveryToken:
    batch_size, batch_tokens, call_tokens, workers = 64, 99, 99, 1

    def find(self, batch, thresholds, memory=None):
        window, token = batch.start_mask.nonzero()
        return Found(np.column_stack([window, 0 * window, batch.offset_mapping[window, token]]), 1.0 + 0 * window, 0)

settings = Settings(id2label={0: "WORD"}, window_length=4, window_overlap=0, split_tokens=True)
predictor = Predictor(EveryToken(), Tokenizer.from_file(sys.argv[1]), settings)
print([[a.pair.text[span.start : span.end] for span in a.spans] for a in predictor(["buy red Acme hat", "new"])])
"""
REGISTERED_LATE = """
import sys, globalpointer_training
assert "torch" not in sys.modules
import modeling_globalpointer, transformers
print(type(transformers.AutoModel.from_pretrained(sys.argv[1])).__module__)
"""


def test_it_runs_where_torch_and_transformers_cannot_be_imported(encoder):
    assert python("-c", WITHOUT_TORCH, f"{encoder}/tokenizer.json") == "[['buy', 'red', 'Acme', 'hat'], ['new']]\n"


def test_importing_the_package_registers_the_model_also_after_its_text_layer_was_used(trained):
    assert python("-c", REGISTERED_LATE, trained) == "modeling_globalpointer.modeling\n"


@given(problem=problems(), threshold=st.sampled_from([0, 0.5, 0.95, 1]))
def test_the_numpy_decoder_equals_the_torch_one(problem, threshold):
    scores, candidates, gold, rows, _ = problem
    batch_size, num_types, length, _ = gold.shape
    thresholds, attended = [threshold, *[0.7] * (num_types - 1)], np.ones((batch_size, length), int)
    expected = tiled_decode(scores, candidates, torch.tensor(thresholds).logit(), torch.full((batch_size,), 8 * length))
    tokens = np.tile(np.arange(length)[:, None], (batch_size, 1, 2))
    batch = Batch(attended, attended, candidates.start_mask.numpy(), candidates.end_mask.numpy(), tokens)
    factors = [factor.detach().numpy() for factor in scores]

    found = array_decoding.decode(factors, batch, thresholds, candidates.max_length, rows)

    used = expected.spans[..., 0] >= 0
    spans = torch.cat([used.nonzero()[:, :1], expected.spans[used]], dim=1)
    assert (sorted(found.spans.tolist()), found.dropped) == (sorted(spans.tolist()), expected.dropped_spans.sum())
    np.testing.assert_allclose(np.sort(found.logits), expected.span_logits[used].sort().values, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("first", ["answers.predictor", "configuration"])
def test_the_package_is_whole_whichever_module_comes_first(first):
    script = (
        f"import globalpointer_training, modeling_globalpointer.{first}\n"
        "import modeling_globalpointer.answers.predictor, transformers\n"
        "print(modeling_globalpointer.answers.predictor.Plan.__name__, "
        "modeling_globalpointer.GlobalPointerConfig is type("
        "transformers.AutoConfig.for_model('globalpointer')))"
    )
    assert python("-c", script) == "Plan True\n"


@given(st.lists(st.integers(1, 30), max_size=40), st.integers(0, 20))
def test_a_batch_ends_before_its_padding_costs_more_than_a_call(lengths, max_padding):
    batches = [[lengths[i] for i in batch] for batch in batch_by_length(lengths, 99, 9999, max_padding)]
    assert list(chain(*batches)) == sorted(lengths, reverse=True)
    assert all(len(batch) * batch[0] - sum(batch) <= max_padding for batch in batches)
    assert all((len(batch) + 1) * batch[0] - sum(batch) - later[0] > max_padding for batch, later in pairwise(batches))


def test_the_next_block_runs_while_the_last_ones_answers_are_read(trained, monkeypatch):
    ner, texts, calls = load_pipeline(trained, precision="fp32"), [item["text"] for item in queries(96)], []
    backend, expected, has_run_ahead = ner.predictor.backend, ner(texts[:64], batch_size=2), threading.Event()

    def find(*arguments, find=backend.find):
        calls.append(torch.is_autocast_enabled("cpu"))
        if len(calls) > 40:
            has_run_ahead.set()
        return find(*arguments)

    monkeypatch.setattr(backend, "find", find)
    answers = ner(iter(texts), batch_size=1)  # A block has 32 batches.
    first = next(answers)
    assert has_run_ahead.wait(30)
    assert [first, *answers][:64] == [[pytest.approx(entity, abs=1e-4) for entity in own] for own in expected]
    with torch.autocast("cpu"):
        ner(texts[:33], batch_size=1)
    assert calls == [False] * 96 + [True] * 33
