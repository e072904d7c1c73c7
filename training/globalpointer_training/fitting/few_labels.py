"""What a model with few labels needs: a token loss and a lower threshold."""

import logging
import math

from .options import TrainOptions

logger = logging.getLogger(__name__)

ENOUGH_ENTITIES = 4000
TOKEN_LOSS = 1.0
# Without flat selection, a low threshold also lets in the variants of each entity.
_LOWEST_LOGIT = {"flat": -3.0, "nested": -1.5, "all": -1.5}


def token_loss_for(entities: int, options: TrainOptions) -> float:
    """With enough labels it costs F1, and it slows a short training."""
    if "token_loss" in options.given():
        return options.token_loss
    return TOKEN_LOSS if entities < ENOUGH_ENTITIES and "epochs" not in options.given() else 0.0


def threshold_for(entities: int, overlap: str) -> float:
    """A model that learned its few entities by heart doubts all others, though it ranks them well."""
    logit = min(0, max(_LOWEST_LOGIT[overlap], math.log(entities / ENOUGH_ENTITIES)))
    if (threshold := round(1 / (1 + math.exp(-logit)), 2)) < 0.5:
        logger.info(f"With {entities:,} entities to learn from, the threshold is {threshold}. `tune` chooses another.")
    return threshold
