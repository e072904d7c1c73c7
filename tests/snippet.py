"""The README's training code, as a function of its arguments."""

import torch
from transformers import AutoTokenizer, Trainer, TrainingArguments, set_seed

from globalpointer_training import SpanMetrics, find_labels, load_documents
from modeling_globalpointer import AutoModelForGlobalPointerNER, DataCollatorForGlobalPointer, DocumentEncoder


def make_trainer(encoder, train, dev, output, sparse=False, callbacks=None, wrap=None, **arguments):
    set_seed(0)
    train, dev = load_documents(train), load_documents(dev)
    tokenizer = AutoTokenizer.from_pretrained(encoder)
    model = AutoModelForGlobalPointerNER.from_pretrained(encoder, id2label=find_labels(train))
    encode = DocumentEncoder(tokenizer, model.config)
    windows, dev_windows = (data.map(encode, batched=True, remove_columns=data.column_names) for data in (train, dev))
    return Trainer(
        wrap(model) if wrap else model,
        TrainingArguments(
            str(output),
            **{"use_cpu": not torch.cuda.is_available(), "learning_rate": 3e-3, "disable_tqdm": True} | arguments,
        ),
        train_dataset=windows,
        eval_dataset=dev_windows,
        processing_class=tokenizer,
        data_collator=DataCollatorForGlobalPointer(tokenizer, model.config, sparse=sparse),
        compute_metrics=SpanMetrics(model.config),
        callbacks=callbacks,
    )
