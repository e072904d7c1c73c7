import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from globalpointer_training import load_pipeline


@pytest.mark.parametrize("has_math", [True, False])
def test_cudnns_attention_is_off_in_a_pipeline_unless_the_caller_chose_it(trained, has_math):
    ner, seen = load_pipeline(trained), []
    ner.model.register_forward_pre_hook(lambda *_: seen.append(torch.backends.cuda.cudnn_sdp_enabled()))
    chosen = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
    with sdpa_kernel(chosen + [SDPBackend.MATH] * has_math):
        ner("red Acme boots")
        assert (seen, torch.backends.cuda.cudnn_sdp_enabled()) == ([not has_math], True)
