"""A real Trainer that only prints: `printing.py FOLDER STEP_TO_CRASH_AT`."""

import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments, set_seed

folder, crash = sys.argv[1:]
set_seed(0)
torch.set_num_threads(1)
data = [{"input_ids": row, "labels": row} for row in torch.randint(0, 4, (92, 8)).tolist()]


class Crash(TrainerCallback):
    def on_step_begin(self, args, state, control, **_):
        if state.global_step == int(crash):
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


config = GPT2Config(vocab_size=16, n_positions=8, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
arguments = TrainingArguments(
    folder,
    num_train_epochs=3,
    per_device_train_batch_size=4,
    learning_rate=1e-2,
    logging_steps=4,
    eval_strategy="steps",
    eval_steps=20,
    save_steps=20,
    report_to="none",
    use_cpu=True,
)
trainer = Trainer(GPT2LMHeadModel(config), arguments, train_dataset=data, eval_dataset=data[:40], callbacks=[Crash()])
trainer.train()
trainer.save_state()
