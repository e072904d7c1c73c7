"""The model: a stock encoder and a span head."""

import inspect
import logging
import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import AutoModel, PreTrainedModel, initialization
from transformers.utils import ModelOutput

from .adapters import ADAPTER, follow_adapters, load_adapter
from .answers.backend import MAX_SPANS_PER_TOKEN
from .configuration import LABEL_SHAPES, GlobalPointerConfig
from .loading import load_checkpoint, load_encoder, read_saved_config
from .nn.deberta import keep_rows_in_reach
from .nn.decoding import Decoded, tiled_decode
from .nn.heads import HEADS, SpanHead
from .nn.kernels import without_autocast
from .nn.memory import Memory
from .nn.objective import Gold, Scores
from .nn.observations import highest_of_all_processes, label_shape, longest_span
from .nn.relations import RelationHead, decode_links, linkable_tokens
from .nn.scores import Candidates, SpanScores
from .nn.targets import read_targets
from .nn.training_aids import score_with_aids
from .saving import refuse_foreign_code
from .text.settings import Threshold
from .workarounds import PushesCode, RefusesMisuse, without_conversion

logger = logging.getLogger(__name__)

UNTRAINED_HEAD = "gives only the encoder. The GlobalPointer head is new and untrained, so train the model before use."
_MANY_TYPES = 200


@dataclass
class GlobalPointerOutput(ModelOutput):
    """
    Args:
        loss: The ranking loss, averaged over texts and types, plus those of relations and, in training, of tokens.
        logits: B×T×n×n scores of (type, first token, last token), with the lowest finite value where masked.
        spans: In eval mode, B×k×3 entities, best first and padded with −100. A row is (type, start, exclusive end)
            in characters if `offset_mapping` was given, and otherwise (type, first token, last token).
        span_logits: Their B×k logits.
        dropped_spans: Per text, how many spans above the threshold were left out for being too many.
        links: With `relation_types`, in eval mode, B×k×3 rows of (2 × label + edge, head, tail), padded likewise.
            Edge 0 links two entities' starts, and edge 1 their ends. The pipeline makes relations of them.
        link_logits: Their B×k logits.
        memory: With `memory_layers`, in eval mode, what the next window of each text takes as its `memory`.
        hidden_states: The encoder's, on request.
        attentions: The encoder's, on request.
        asked_logits: With `asked_spans`, their B×m×T logits.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    spans: Tensor | None = None
    span_logits: Tensor | None = None
    dropped_spans: Tensor | None = None
    links: Tensor | None = None
    link_logits: Tensor | None = None
    memory: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None
    asked_logits: Tensor | None = None


class AutoModelForGlobalPointerNER(PushesCode, RefusesMisuse, PreTrainedModel):
    """Scores every span of a text for every entity type, on any BERT-like encoder."""

    config_class = GlobalPointerConfig
    base_model_prefix = "backbone"
    model_tags = ["globalpointer", "token-classification"]
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _supports_flash_attn = True
    _keys_to_ignore_on_load_missing = ["longest_trained_span"]
    accepts_loss_kwargs = False  # The loss is a mean, so Trainer must divide it by the accumulation steps.

    longest_trained_span: Tensor
    seen_labels: Tensor  # A place in `LABEL_SHAPES`.
    has_learned: Tensor  # Whether it took a training step since the config was last brought up to date.

    def __init__(self, config: GlobalPointerConfig, backbone: PreTrainedModel | None = None) -> None:
        super().__init__(config)
        self.backbone = AutoModel.from_config(config.text_config) if backbone is None else backbone
        if "add_pooling_layer" in inspect.signature(type(self.backbone).__init__).parameters:
            self.backbone.pooler = None  # Unused weights break DistributedDataParallel.
        keep_rows_in_reach(self.backbone)
        self.memory = Memory(config)
        self.head = self._new_head()
        self.relation_head, self.token_head = self._new_relation_head(), self._new_token_head()
        self.register_buffer("longest_trained_span", torch.zeros((), dtype=torch.long))
        for name in ("seen_labels", "has_learned"):
            self.register_buffer(name, torch.zeros((), dtype=torch.long), persistent=False)
        self.post_init()

    def _new_head(self) -> SpanHead:
        config = self.config
        head = HEADS[config.head_type](
            config.text_config.hidden_size, config.num_labels, config.head_size, config.position_encoding
        )
        if config.head_type == "standard" and config.num_labels > _MANY_TYPES:
            logger.warning(
                f"The standard head takes {head.qk.weight.numel():,} weights for {config.num_labels:,} types. "
                "head_type='efficient' is far smaller."
            )
        return head

    def _new_relation_head(self) -> RelationHead | None:
        config, count = self.config, len(self.config.relation_labels)
        return RelationHead(config.text_config.hidden_size, count, config.head_size) if count else None

    def _new_token_head(self) -> nn.Linear | None:
        config = self.config
        return nn.Linear(config.text_config.hidden_size, config.num_labels) if config.token_loss else None

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if module is self:
            for buffer in self.buffers(recurse=False):
                initialization.zeros_(buffer)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "peft_config":  # PEFT sets this once it has added its layers, and tells a model in no other way.
            follow_adapters(self)

    @classmethod
    @without_conversion()
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], **kwargs: Any) -> Any:
        """Load a finished model or a PEFT adapter, or put a new head on an encoder. Missing weights are an error.

        Any field of `GlobalPointerConfig` may be given. With a new `id2label`, types that stay keep their weights.
        """
        wants_info = kwargs.pop("output_loading_info", False)
        if "torch_dtype" not in kwargs and "config" not in kwargs:
            kwargs.setdefault("dtype", torch.float32)  # One AdamW step ruins float16 weights.
        saved = read_saved_config(pretrained_model_name_or_path, kwargs)
        if saved.get("model_type") == cls.config_class.model_type:
            load = partial(load_adapter, cls, saved[ADAPTER]) if ADAPTER in saved else super().from_pretrained
            model, info = load_checkpoint(load, pretrained_model_name_or_path, saved, kwargs)
        else:
            model, info = load_encoder(cls, pretrained_model_name_or_path, kwargs)
            logger.warning(f"{pretrained_model_name_or_path} {UNTRAINED_HEAD}")
        return (model, info) if wants_info else model

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Any:
        if self.is_remote_code():  # Then the base class copies this file, before the config has looked.
            refuse_foreign_code(Path(save_directory), save_directory)
        self.update_config()
        return super().save_pretrained(save_directory, *args, **kwargs)

    def train(self, mode: bool = True) -> Self:
        if not mode:
            self.update_config()
        elif self.config.calibration:  # It comes back if no step is taken.
            self._held_calibration, self.config.calibration = self.config.calibration, None
        return super().train(mode)

    def update_config(self) -> None:
        """Apply what training has changed. `eval()` and `save_pretrained` do this, so that `forward` need not."""
        if held := self.__dict__.pop("_held_calibration", None):
            self.config.calibration = self.config.calibration or held
        if not self.has_learned.is_meta and self.has_learned:
            self.has_learned.zero_()
            self.config.drop_calibration()
        if self.config.follows_labels and not self.seen_labels.is_meta:
            self.config.note_labels(LABEL_SHAPES[int(self.seen_labels)])

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        *,
        start_mask: Tensor | None = None,
        end_mask: Tensor | None = None,
        offset_mapping: Tensor | None = None,
        span_targets: Tensor | None = None,
        annotated_types: Tensor | None = None,
        incomplete: Tensor | None = None,
        labels: Tensor | None = None,
        relation_targets: Tensor | None = None,
        annotated_relations: Tensor | None = None,
        context_mask: Tensor | None = None,
        memory: Tensor | None = None,
        earlier_input_ids: Tensor | None = None,
        asked_spans: Tensor | None = None,
        threshold: Threshold | None = None,
        output_logits: bool | None = None,
        return_dict: bool | None = None,
        **kwargs: Any,
    ) -> GlobalPointerOutput | tuple[Any, ...]:
        """
        Args:
            start_mask: B×n, where an entity may start. By default, at every attended position.
            end_mask: B×n, where an entity may end.
            offset_mapping: B×n×2 character offsets, in which `spans` is then given.
            span_targets: A B×T×n×n grid, or B×m×3 rows of (type, first token, last token) padded with −100.
                It gives the loss with no grid of scores. A float grid, or a fourth column, holds soft targets.
            annotated_types: B×T, false where a text was not labelled for a type, which then adds no loss or span.
            incomplete: B, true where a text may lack entities. Its targets are learned, and its other spans are not.
            labels: A B×T×n×n grid gives the loss too. The collator's rows are gold, which only the metrics read.
            relation_targets: B×m×5 rows of (label, head's first and last token, tail's first and last token).
            annotated_relations: B, false where a text was not labelled for relations.
            context_mask: B×n, true at the tokens that a context adds. Training hides a share of the contexts.
            memory: With `memory_layers`, the output of that name for the window before.
            earlier_input_ids: In its place, the B×k×n windows before, oldest first, and −100 where there is none.
            asked_spans: B×m×2 rows of (first token, last token), to be scored whatever the threshold.
            threshold: Replaces the config's. A dict changes only the types that it names.
            output_logits: Whether to return the grid of scores. By default, only without `span_targets`.
            kwargs: Go to the encoder.
        """
        if labels is not None and labels.dim() != 4 and span_targets is None:
            raise ValueError("`labels` must be a B×T×n×n grid, or come with `span_targets` as from the collator.")
        inputs = _encoder_inputs(input_ids, attention_mask, token_type_ids, kwargs)
        attended = inputs["attention_mask"].bool()
        candidates = Candidates.within(attended, start_mask, end_mask, self.config.max_span_length)
        linkable = linkable_tokens(attended, offset_mapping, annotated_relations) if self.relation_head else attended
        gold = None
        if (given := labels if span_targets is None else span_targets) is not None:
            targets = read_targets(given, self.config.num_labels, candidates)
            gold = Gold(targets, candidates, annotated_types, incomplete, relation_targets, linkable)
        recalled = (memory, None) if earlier_input_ids is None else self.memory.recall(self.backbone, earlier_input_ids)

        loss: Tensor | None
        if gold and self.training:
            scores, loss = score_with_aids(self, partial(self._score, recalled=recalled), inputs, gold, context_mask)
            self._observe(gold)
        else:
            scores = self._score(inputs, recalled)
            loss = gold.loss(scores) if gold else None

        decoded = {}
        if not self.training and not torch.compiler.is_exporting():
            found = self._decode(scores.spans, candidates, attended, threshold, annotated_types)
            decoded = self._outputs_of(found, scores, linkable, offset_mapping)
        wants_grid = span_targets is None if output_logits is None else output_logits
        output = GlobalPointerOutput(
            loss=loss,
            logits=scores.spans.grid(candidates) if wants_grid else None,
            **decoded,
            hidden_states=scores.encoded.hidden_states,
            attentions=scores.encoded.attentions,
            asked_logits=None if asked_spans is None else scores.spans.at(asked_spans),
        )
        return output if (self.config.return_dict if return_dict is None else return_dict) else output.to_tuple()

    def _score(self, inputs: dict[str, Any], recalled: tuple[Any, Any]) -> Scores:
        """The encoder, the memory and the heads."""
        if "inputs_embeds" in inputs:  # Some encoders add positions in place.
            inputs = inputs | {"inputs_embeds": inputs["inputs_embeds"].clone()}
        encoded = self.backbone(**inputs, return_dict=True)
        states, kept = encoded.last_hidden_state, None
        if self.config.memory_layers:
            states, kept = self.memory(states, inputs["attention_mask"].bool(), *recalled)
        links = self.relation_head(states) if self.relation_head else None
        return Scores(encoded, states, self.head(states), links, kept)

    def _observe(self, gold: Gold) -> None:
        shape = label_shape(gold) if self.config.follows_labels else self.seen_labels
        longest, shape = highest_of_all_processes(torch.stack([longest_span(gold.candidates), shape]))
        self.longest_trained_span.clamp_min_(longest)
        self.seen_labels.clamp_min_(shape)
        self.has_learned.fill_(1)

    @torch.compiler.disable
    def _decode(
        self,
        scores: SpanScores,
        candidates: Candidates,
        attended: Tensor,
        threshold: Threshold | None,
        annotated_types: Tensor | None,
    ) -> Decoded:
        if longest := int(self.longest_trained_span):
            candidates = candidates._replace(max_length=min(candidates.max_length, longest))
        # Compared as logits, since the sigmoid rounds to 1 long before they stop differing.
        per_type = torch.tensor(list(self.config.thresholds(threshold).values()), dtype=torch.float64)
        thresholds = per_type.logit().to(attended.device, torch.float32)
        if annotated_types is not None:
            thresholds = thresholds.where(annotated_types.bool(), torch.inf)
        with without_autocast(attended.device):
            decoded = tiled_decode(scores, candidates, thresholds, MAX_SPANS_PER_TOKEN * attended.sum(1))
        return self._joinable(decoded, attended)

    def _outputs_of(
        self, found: Decoded, scores: Scores, linkable: Tensor, offset_mapping: Tensor | None
    ) -> dict[str, Any]:
        """The fields that only eval mode gives."""
        outputs = (found if offset_mapping is None else found.in_characters(offset_mapping))._asdict()
        if scores.links:
            links, logits, dropped = self._joinable(decode_links(scores.links, linkable, offset_mapping), linkable)
            outputs |= {"links": links, "link_logits": logits, "dropped_spans": found.dropped_spans + dropped}
        return outputs | {"memory": scores.memory}

    def _joinable(self, decoded: Decoded, attended: Tensor) -> Decoded:
        """nn.DataParallel, whose replicas own no parameters, joins only outputs of equal width."""
        is_replica = next(self.head.parameters(), None) is None
        return decoded.widened(MAX_SPANS_PER_TOKEN * attended.shape[1]) if is_replica else decoded


def _encoder_inputs(input_ids: Any, attention_mask: Any, token_type_ids: Any, others: dict[str, Any]) -> dict[str, Any]:
    if attention_mask is None:
        attention_mask = torch.ones_like(others["inputs_embeds"][..., 0] if input_ids is None else input_ids)
    inputs = {"input_ids": input_ids, "attention_mask": attention_mask, "token_type_ids": token_type_ids}
    return {name: value for name, value in (others | inputs).items() if value is not None}
