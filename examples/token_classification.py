"""The usual token-classification tutorial, for a data set with the columns `tokens` and `ner_tags`.

    pip install seqeval
    hf auth login
    python examples/token_classification.py DATA_SET you/my-model

The data set is a name on the Hub or a folder, with the splits train, validation and test. There are no labels to align
with tokens, and no `compute_metrics` to write.
"""

import argparse

from datasets import load_dataset
from seqeval.metrics import classification_report
from transformers import Trainer, pipeline

from globalpointer_training import prepare

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("data_set")
parser.add_argument("repository", help="where the model goes on the Hub")
parser.add_argument("--encoder", default="distilbert/distilbert-base-uncased")
parser.add_argument("--output", default="my-model", help="the model's folder")
arguments = parser.parse_args()

data = load_dataset(arguments.data_set)

# `prepare` reads the tags as spans, and chooses the rates, the epochs and the threshold. `job.recipe` shows them.
job = prepare(data["train"], eval_data=data["validation"], encoder=arguments.encoder)
trainer = Trainer(**job.trainer_keywords(arguments.output, hub_model_id=arguments.repository, report_to=[]))
trainer.train()

# Words go in, and one tag for each word comes out.
ner = pipeline("globalpointer-ner", model=job.model, tokenizer=job.tokenizer)
test, names = data["test"].to_dict(), data["test"].features["ner_tags"].feature.names
predicted = ner(test["tokens"], is_split_into_words=True, shape="tags")
print(classification_report([[names[tag] for tag in tags] for tags in test["ner_tags"]], predicted, digits=3))

trainer.push_to_hub()
