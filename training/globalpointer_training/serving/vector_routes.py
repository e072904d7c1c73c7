"""Vectors, as the clients of Text Embeddings Inference and of OpenAI ask for them."""

import base64
from importlib.metadata import version
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from ..core.errors import InputError
from .bodies import Body, Inputs, Texts, as_pairs
from .service import Service

VERSION = version("globalpointer-transformers")

_NOTHING_IS_CUT = "has no effect, as a text of any length is read whole"
_DIMENSIONS = Field(None, description="keep only this many, from the first")


class EmbedAllRequest(Body):
    inputs: Inputs
    truncate: bool | None = Field(None, description=_NOTHING_IS_CUT)
    truncation_direction: Literal["left", "right", "Left", "Right"] | None = Field(None, description=_NOTHING_IS_CUT)
    prompt_name: None = Field(None, description="there are no prompts")


class EmbedRequest(EmbedAllRequest):
    normalize: bool = Field(True, description="scale each vector to length 1")
    dimensions: PositiveInt | None = _DIMENSIONS


class OpenAIRequest(Body):
    input: Texts
    encoding_format: Literal["float", "base64"] | None = Field(None, description="base64 is of little-endian float32")
    dimensions: PositiveInt | None = _DIMENSIONS
    model: str | None = Field(None, description="has no effect")
    user: str | None = Field(None, description="has no effect")


async def embed(service: Service, request: EmbedRequest) -> Any:
    """A list with one vector for each text: the mean of its tokens' vectors."""
    vectors, _ = await service.text_vectors(as_pairs(request.inputs, service.predictor.context_key))
    return [_finished(vector, request.dimensions, request.normalize) for vector in vectors]


async def embed_all(service: Service, request: EmbedAllRequest) -> Any:
    """For each text, a list with one vector for each token, special ones included."""
    return await service.token_vectors(as_pairs(request.inputs, service.predictor.context_key))


async def openai_embeddings(service: Service, request: OpenAIRequest) -> Any:
    """The vectors of /embed, of length 1, in the shape of OpenAI's API."""
    means, tokens = await service.text_vectors(as_pairs(request.input, None))
    vectors: list[Any] = [_finished(vector, request.dimensions, normalize=True) for vector in means]
    if request.encoding_format == "base64":
        vectors = [base64.b64encode(vector.astype("<f4").tobytes()).decode() for vector in vectors]
    data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "data": data, "model": service.name, "usage": usage}


async def info(service: Service) -> Any:
    """The model, its entity types and the server's limits."""
    limits = service.limits
    return {
        "model_id": service.name,
        "model_dtype": "float32",  # That of the vectors, whatever the weights are.
        "model_type": {"embedding": {"pooling": "mean"}},
        "labels": service.predictor.settings.labels if service.has_head else [],
        "relations": service.predictor.settings.relation_labels,
        "context": service.predictor.context_key,
        "max_concurrent_requests": limits.max_queue,
        "max_client_batch_size": limits.max_texts,
        "max_body_bytes": limits.max_body_bytes,
        "max_token_vectors": limits.max_token_vectors,
        "max_input_length": service.plan.cutter.length,
        "max_batch_tokens": service.plan.max_tokens,
        "max_batch_requests": service.plan.batch_size,
        "auto_truncate": False,
        "tokenization_workers": 1,
        "version": VERSION,
    }


def _finished(vector: np.ndarray, dimensions: int | None, normalize: bool) -> np.ndarray:
    if dimensions and dimensions > len(vector):
        raise InputError(f"dimensions must be at most {len(vector)}.")
    vector = vector[:dimensions]
    return vector / (np.linalg.norm(vector) or 1) if normalize else vector
