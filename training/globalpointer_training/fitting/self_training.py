"""Learning from raw and incompletely labelled texts: a first model fills them in, and a second learns from it all."""

import copy
import logging
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from modeling_globalpointer.predictor import PredictionOptions, Predictor
from modeling_globalpointer.torch_backend import TorchBackend

from ..core.document import Document, with_types
from ..runtime.devices import HALF_DTYPES
from .few_labels import threshold_for
from .options import TrainOptions
from .spool import Spool
from .teaching import filled_in, unlabelled
from .training_run import Fitted, TrainingRun

logger = logging.getLogger(__name__)

# Trained for longer on a list's marks, a model learns the list by heart, and that all else is no entity.
LIST_STEPS, LIST_THRESHOLD = 200, 0.1
FINAL_EPOCHS, FINAL_STEPS = 2, 300
_LABELLED_SHARE, _MOST_COPIES = 0.25, 20

Documents = Callable[[], Iterable[Document]]


def self_train(run: TrainingRun, documents: Documents, labelled: Spool, raw: Spool) -> Fitted:
    complete, open_count = labelled.count - labelled.incomplete, labelled.incomplete + raw.count
    logger.info(f"Training a first model, which will fill in {open_count:,} unlabelled or incomplete texts.")
    teacher = _first_model(run, documents, labelled)
    copies = min(_MOST_COPIES, math.ceil(_LABELLED_SHARE * open_count / max(1, complete))) or 1
    sure = (item for _ in range(copies) for item in documents() if not item.get("incomplete"))
    unsure = chain((item for item in documents() if item.get("incomplete")), map(unlabelled, raw))

    logger.info("Training the final model.")
    options = copy.copy(run.options)
    if complete < open_count:
        steps_per_epoch = (open_count + copies * complete) / options.batch_size
        options.epochs = options.epochs or min(30, max(FINAL_EPOCHS, round(FINAL_STEPS / steps_per_epoch)))
    run.settings["threshold"] = 0.5
    return run.fit(chain(sure, filled_in(teacher, unsure)), options, {"data": labelled.digest, "raw texts": raw.digest})


def _first_model(run: TrainingRun, documents: Documents, labelled: Spool) -> Predictor:
    """It learns from the complete documents, and from the incomplete ones only the types that those lack."""
    known = Counter(e["label"] for item in labelled if not item.get("incomplete") for e in item["entities"])
    listed = set().union(*labelled.types) - known.keys()
    options: TrainOptions = copy.copy(run.options)
    marked = min(labelled.incomplete, LIST_STEPS * options.batch_size) if listed else 0
    if marked and not known:
        options.epochs = min(30, max(1, round(LIST_STEPS * options.batch_size / marked)))

    def lessons() -> Iterator[Document]:
        yield from (item for item in documents() if not item.get("incomplete"))
        for item in islice((item for item in labelled if item.get("incomplete")), marked):
            yield with_types(item, listed) | {"annotated_labels": sorted(listed)}

    model = run.fit(lessons(), options, identity=None).model
    threshold = threshold_for(known.total(), model.config.overlap) if known else LIST_THRESHOLD
    thresholds = {label: LIST_THRESHOLD if label in listed else threshold for label in model.config.labels}
    backend = TorchBackend(model, HALF_DTYPES.get(options.precision))
    return Predictor(backend, run.tokenizer, model.config, PredictionOptions(threshold=thresholds))
