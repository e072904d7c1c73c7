"""The shapes of the answers, for the API's description. The routes build plain lists and dicts, which is quicker."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from ..options import Limits


def about(description: str, **facts: Any) -> Any:
    return Field(description=description, **facts)


def only(description: str) -> Any:
    """A key that some answers leave out."""
    return Field(default_factory=lambda: None, description=description)


class Error(BaseModel):
    error: str | dict[str, str] = about("the cause; for /v1/embeddings, it is under message")
    error_type: Literal["Validation", "Unauthorized", "Overloaded", "Backend"] = about("only Overloaded passes in time")


class Relation(BaseModel):
    head: int = about("the index of the entity that it starts from")
    tail: int = about("the index of the entity that it leads to")
    label: str = about("its type")
    score: float = about("from 0 to 1")


class Entity(BaseModel):
    model_config = ConfigDict(extra="allow")

    entity_group: str | None = about("its type; null for a segment that lies between entities")
    score: float | None = about("from 0 to 1")
    word: str = about("its part of the text")
    start: int = about("its first character, from 0; it counts code points unless the parameter offsets says otherwise")
    end: int = about("the character after its last")
    children: list["Entity"] = only('with the shape "tree": the entities inside it')
    id: str | None = only("with --terms: the id of its term, or null if it has none")
    similarity: float | None = only("with --terms: how near that term is, from 0 to 1")
    probability: float = only("with a calibrated model: the chance that it is right")
    quantity: dict[str, Any] = only("with --quantities: its value and unit, or its kind and parts")
    rule: str = only("with --rules: the rule that forced it")
    index: int = only("with relations: its number among the text's entities")
    relations: list[Relation] = only("with relations: those that start from it")


class Reading(BaseModel):
    probability: float = about("its share of the odds of all readings")
    entities: list[Entity]


class Details(BaseModel):
    """A text's answer, if the parameters ask for details or for alternatives."""

    entities: list[Entity]
    confidence: float = only("with a calibrated model: the chance that the whole answer is right")
    alternatives: list[Reading] = only("with alternatives: the best readings, in order")


Entities = Annotated[
    list[Entity] | list[list[Entity]] | Details | list[Details],
    Field(examples=[[{"entity_group": "BRAND", "score": 0.98, "word": "Acme", "start": 4, "end": 8}]]),
]
Vectors = list[list[float]]
TokenVectors = list[list[list[float]]]


class OpenAIVector(BaseModel):
    object: Literal["embedding"]
    index: int = about("the number of its text, from 0")
    embedding: list[float] | str = about("a string if encoding_format is base64")


class OpenAIVectors(BaseModel):
    object: Literal["list"]
    data: list[OpenAIVector]
    model: str = about("the name of the model that is served")
    usage: dict[str, int] = about("the number of tokens that were read, as prompt_tokens and as total_tokens")


class _Model(BaseModel):
    model_id: str = about("the model's name")
    served_model_name: str = about("the same")
    model_version: str = about("a digest of the model and of the options that decide its answers")
    model_dtype: str = about("that of the vectors")
    model_type: dict[str, Any] = about("how tokens' vectors are pooled")
    labels: list[str] = about("the types of entities")
    relations: list[str] = about("the types of relations")
    context: str | None = about("the key under which the model looks for a text's context")
    market: str | None = about("the key under which it looks for a text's market")
    markets: dict[str, Any] | None = about("each market, with any types and threshold of its own")
    rules: dict[str, Any] | None = about("with --rules: the count in force, and the error if the file is now broken")
    defaults: dict[str, Any] = about("the parameters of a request that gives none")
    max_input_length: int = about("the tokens in a window; a longer text is read in several")
    max_batch_tokens: int = about("the most tokens that run together")
    max_batch_requests: int = about("the most windows that run together")
    max_concurrent_requests: int = about("the same as max_queue")
    max_client_batch_size: int = about("the same as max_texts")
    auto_truncate: bool = about("always false")
    tokenization_workers: int = about("always 1")
    version: str = about("that of the package")

    model_config = ConfigDict(protected_namespaces=())


_LIMITS: dict[str, Any] = {name: (each.type, about(each.metadata["help"])) for name, each in Limits.declared().items()}
Info: Any = create_model("Info", __base__=_Model, **_LIMITS)


class Setup(BaseModel):
    model_config = ConfigDict(protected_namespaces=())

    model_version: str = about("a digest of the model, the server's options and the project's labels")


class Prediction(Setup):
    result: list[dict[str, Any]] = about("regions and relations, in Label Studio's format")
    score: float = about("the mean of the regions' scores")


class Predictions(BaseModel):
    results: list[Prediction | Error] = about("one for each task, in order")


class Status(BaseModel):
    status: str
