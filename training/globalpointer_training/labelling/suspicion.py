"""How likely a text's labels are wrong, from the scores of a model that did not learn them."""

from collections.abc import Collection

from modeling_globalpointer.text.spans import Scored, Span

# A model often fails to find a right label, and is seldom sure of a wrong one.
_WEIGHT_OF_DOUBT = 0.5


def suspicion(gold: Collection[Span], scores: Scored) -> float:
    """From 0 to 1: the best score of a span that is not labelled, or the doubt in one that is."""
    unlabelled = max((score for span, score in scores.items() if span not in gold), default=0.0)
    doubt = max((1 - scores.get(span, 0.0) for span in gold), default=0.0)
    return max(unlabelled, _WEIGHT_OF_DOUBT * doubt)
