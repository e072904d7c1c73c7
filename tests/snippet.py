"""The README's training code, as a function of its arguments. Run as a script, it reports on each process."""

import json
import sys
from pathlib import Path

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
        TrainingArguments(str(output), **{"use_cpu": True, "learning_rate": 3e-3, "disable_tqdm": True} | arguments),
        train_dataset=windows,
        eval_dataset=dev_windows,
        processing_class=tokenizer,
        data_collator=DataCollatorForGlobalPointer(tokenizer, model.config, sparse=sparse),
        compute_metrics=SpanMetrics(model.config),
        callbacks=callbacks,
    )


if __name__ == "__main__":
    trainer = make_trainer(*sys.argv[1:], num_train_epochs=2, gradient_checkpointing=True, per_device_eval_batch_size=3)
    trainer.train()
    trainer.save_model()
    sums = {name: weight.double().sum().item() for name, weight in trainer.model.state_dict().items()}
    Path(sys.argv[-1], f"rank{trainer.args.process_index}.json").write_text(json.dumps([sums, trainer.evaluate()]))
    trainer.accelerator.end_training()
