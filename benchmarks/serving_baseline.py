"""The usual FastAPI wrapper round the stock pipeline, on a checkpoint's encoder with a token-classification head.

python benchmarks/serving_baseline.py MODEL PORT
"""

import sys

import torch
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from transformers import AutoModelForTokenClassification, AutoTokenizer, pipeline

from modeling_globalpointer import AutoModelForGlobalPointerNER


class Request(BaseModel):
    inputs: str


def make_app(folder: str) -> FastAPI:
    ours = AutoModelForGlobalPointerNER.from_pretrained(folder)
    tags = ["O", *(f"{prefix}-{label}" for label in ours.config.id2label.values() for prefix in "BI")]
    config = ours.config.text_config
    config.id2label = dict(enumerate(tags))
    torch.manual_seed(0)  # The head is not trained, which does not change what it costs.
    model = AutoModelForTokenClassification.from_config(config)
    model.base_model.load_state_dict(ours.base_model.state_dict())
    ner = pipeline("ner", model.eval(), tokenizer=AutoTokenizer.from_pretrained(folder), aggregation_strategy="simple")
    app = FastAPI()

    @app.get("/health")
    def health() -> dict:
        return {}

    @app.post("/")
    def find(request: Request) -> list[dict]:
        return [entity | {"score": float(entity["score"])} for entity in ner(request.inputs)]

    return app


if __name__ == "__main__":
    uvicorn.run(make_app(sys.argv[1]), port=int(sys.argv[2]), access_log=False, log_level="warning")
