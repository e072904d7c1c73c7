"""Run by each of two processes: the stock Trainer, and then some commands. A launch is slow, so they share one."""

import contextlib
import json
import sys
from pathlib import Path

from transformers import Trainer

from globalpointer_training import prepare
from globalpointer_training.cli import main
from snippet import make_trainer

sources, commands, folder = json.loads(sys.argv[1])
options = {"num_train_epochs": 2, "gradient_checkpointing": True, "per_device_eval_batch_size": 3}
trainer = make_trainer(*sources, f"{folder}/stock", **options)
trainer.train()
trainer.save_model()
trainer.accelerator.wait_for_everyone()
rank = trainer.args.process_index
sums = {name: weight.double().sum().item() for name, weight in trainer.model.state_dict().items()}
Path(folder, f"stock.{rank}").write_text(json.dumps([sums, trainer.evaluate()]))

job = prepare(sources[1], eval_data=sources[2], encoder=f"{folder}/stock", epochs=1, freeze_embeddings=False)
trainer = Trainer(**job.trainer_keywords(f"{folder}/prepared", per_device_train_batch_size=50))
trainer.train()
trainer.save_model()
sums = {name: weight.double().sum().item() for name, weight in job.model.state_dict().items()}
Path(folder, f"prepared.{rank}").write_text(json.dumps([sums, job.result]))

for name, command in commands.items():
    with open(f"{folder}/{name}.{rank}", "w") as out, contextlib.redirect_stdout(out):
        assert main(command) == 0
