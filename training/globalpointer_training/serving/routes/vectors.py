"""Vectors, as the clients of Text Embeddings Inference and of OpenAI ask for them."""

import base64
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import ConfigDict, Field, PlainValidator, PositiveInt, ValidationInfo

from ..limits.refusals import Refusal
from ..service import Service
from .bodies import Body, Inputs, Texts, one_or_many, read_texts

_NOTHING_IS_CUT = "has no effect, as a long text is read whole"
_DIMENSIONS = Field(None, description="keep only this many, from the first")


def _read_plain_texts(inputs: Any, info: ValidationInfo) -> Texts:
    if isinstance(inputs, list) and inputs and isinstance(inputs[0], list | int):
        raise Refusal(
            422,
            "input must be texts, not token ids, as this model has a tokenizer of its own. "
            "With LangChain, give OpenAIEmbeddings check_embedding_ctx_length=False.",
        )
    return read_texts(inputs, info)


class EmbedAllRequest(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"inputs": ["red Acme boots", "blue hat"]}]})

    inputs: Inputs
    truncate: bool | None = Field(None, description=_NOTHING_IS_CUT)
    truncation_direction: Literal["left", "right", "Left", "Right"] | None = Field(None, description=_NOTHING_IS_CUT)
    prompt_name: None = Field(None, description="there are no prompts")


class EmbedRequest(EmbedAllRequest):
    normalize: bool = Field(True, description="scale each vector to length 1")
    dimensions: PositiveInt | None = _DIMENSIONS


class OpenAIRequest(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"input": ["red Acme boots"], "model": "any"}]})

    input: Annotated[Texts, PlainValidator(_read_plain_texts), one_or_many({"type": "string"})] = Field(
        description="a text or a list of texts, but not token ids"
    )
    encoding_format: Literal["float", "base64"] | None = Field(None, description="base64 is of little-endian float32")
    dimensions: PositiveInt | None = _DIMENSIONS
    model: str | None = Field(None, description="has no effect")
    user: str | None = Field(None, description="has no effect")


async def embed(service: Service, request: EmbedRequest) -> Any:
    """A list with one vector for each text: the mean of its tokens' vectors."""
    vectors, _ = await service.text_vectors(request.inputs.pairs)
    return [_finished(vector, request.dimensions, request.normalize) for vector in vectors]


async def embed_all(service: Service, request: EmbedAllRequest) -> Any:
    """For each text, a list with one vector for each token, special ones included."""
    return await service.token_vectors(request.inputs.pairs)


async def openai_embeddings(service: Service, request: OpenAIRequest) -> Any:
    """The vectors of /embed, of length 1, in the shape of OpenAI's API."""
    means, tokens = await service.text_vectors(request.input.pairs)
    vectors: list[Any] = [_finished(vector, request.dimensions, normalize=True) for vector in means]
    if request.encoding_format == "base64":
        vectors = [base64.b64encode(vector.astype("<f4").tobytes()).decode() for vector in vectors]
    data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "data": data, "model": service.name, "usage": usage}


def _finished(vector: np.ndarray, dimensions: int | None, normalize: bool) -> np.ndarray:
    if dimensions and dimensions > len(vector):
        raise Refusal(422, f"dimensions must be at most {len(vector)}.")
    vector = vector[:dimensions]
    return vector / (np.linalg.norm(vector) or 1) if normalize else vector
