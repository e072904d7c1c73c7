"""How Hugging Face Inference Endpoints runs this checkpoint. It is saved there as handler.py."""

from typing import Any

from transformers import pipeline


class EndpointHandler:
    def __init__(self, path: str = "") -> None:
        self.pipeline = pipeline("token-classification", str(path), trust_remote_code=True)

    def __call__(self, data: dict[str, Any]) -> Any:
        return self.pipeline(data["inputs"], **data.get("parameters") or {})
