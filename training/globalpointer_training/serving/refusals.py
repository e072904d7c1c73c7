"""Why a request gets no answer, in the terms of Text Embeddings Inference."""

_ERROR_TYPES = {401: "Unauthorized", 424: "Backend", 429: "Overloaded"}


class Refusal(Exception):
    def __init__(self, status: int, cause: str) -> None:
        super().__init__(f"{cause:.1000}")  # It may quote the request.
        self.status, self.error_type = status, _ERROR_TYPES.get(status, "Validation")
