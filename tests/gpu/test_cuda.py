"""What only a CUDA device can show. The other tests also run there, since the device is picked by default."""

import pytest
import torch
from torch import nn

from globalpointer_training import evaluate, load_pipeline, train
from modeling_globalpointer.nn.training_aids import worst_move
from toys import ENCODERS, QUICK, found, make_model, queries

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def batch(texts=4, length=400):
    input_ids = torch.randint(5, 200, (texts, length), generator=torch.Generator().manual_seed(0))
    input_ids[1, 9:] = 0
    targets = torch.tensor([[[0, 1, 2], [2, 1, 4]]] * texts)
    return {"input_ids": input_ids, "attention_mask": (input_ids != 0).long(), "span_targets": targets}


def on_gpu(tensors):
    return {name: tensor.cuda() for name, tensor in tensors.items()}


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("options", [{}, {"recipe": "best", "head_type": "efficient", "memory_layers": 1}], ids=str)
def test_trains_and_predicts(precision, options, encoder, train_file, dev_file, tmp_path):
    options = QUICK | options | {"precision": precision, "encoder": encoder, "epochs": 8}
    assert train(train_file, tmp_path, eval_data=dev_file, **options)["f1"] > 0.95
    ner, text = load_pipeline(tmp_path, precision=precision), queries(1)[0]["text"]
    assert (ner.device.type, evaluate(ner, dev_file)["f1"] > 0.95) == ("cuda", True)
    assert found(ner(text)) == found(load_pipeline(tmp_path, device="cpu", precision="fp32")(text))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("head_type", ["standard", "efficient"])
@pytest.mark.parametrize("kind", ENCODERS)
def test_half_precision_gives_the_cpus_loss_and_finite_gradients(kind, head_type, dtype):
    model = make_model(kind, head_type=head_type)
    expected = model(**batch()).loss.item()
    with torch.autocast("cuda", dtype):
        loss = model.cuda()(**on_gpu(batch())).loss
    loss.backward()
    assert loss.item() == pytest.approx(expected, rel=1e-2)
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


@pytest.mark.parametrize("kind", ENCODERS)
def test_the_adversary_moves_in_fp16_as_in_float32(kind):
    model, inputs, moves = make_model(kind).cuda(), on_gpu(batch()), []
    embeddings = model.get_input_embeddings()(inputs.pop("input_ids"))
    for is_half in (False, True):
        with torch.autocast("cuda", torch.float16, enabled=is_half):
            loss = model(inputs_embeds=embeddings.clone(), **inputs).loss
        moves.append(worst_move(*torch.autograd.grad(2**8 * loss, embeddings), embeddings, 0.25).flatten(1))
    assert nn.functional.cosine_similarity(*moves).min() > 0.99


def test_training_and_prediction_keep_off_cudnns_attention(encoder, train_file, tmp_path):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        train(train_file, tmp_path, encoder=encoder, **QUICK | {"epochs": 0.2, "precision": "bf16"})
        load_pipeline(tmp_path, precision="bf16")(["red Acme boots", "hat"])
    kernels = {event.name for event in profile.events() if "_scaled_dot_product" in event.name}
    assert kernels
    assert not [name for name in kernels if "cudnn" in name]


def test_queries_fill_a_gpus_batch(trained):
    ner, sizes = load_pipeline(trained), []
    ner.model.head.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    ner(["red Acme boots"] * 1500)
    assert sizes == [1024, 476]


def test_data_parallel_trains_with_an_adversary_and_joins_spans():
    """Two replicas share one device here."""
    model, inputs = make_model(adversarial_noise=0.25, threshold=0.52).cuda(), on_gpu(batch(length=30))
    parallel = nn.DataParallel(model, [0, 0])
    expected, spans = model(**inputs).spans, parallel(**inputs).spans
    assert (spans[..., 0] >= 0).sum(1).tolist() == (expected[..., 0] >= 0).sum(1).tolist()
    model.train().backbone.eval()
    loss = parallel(**inputs).loss.mean()
    loss.backward()
    assert loss.item() == pytest.approx(model(**inputs).loss.item(), rel=1e-3)
    assert all(weight.grad.any() for weight in model.head.parameters())
