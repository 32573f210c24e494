"""Trains a tiny model with a real Trainer: `with_trainer.py FOLDER [--resume] [--kill STEP] [--crash STEP]`."""

import argparse
import os
import signal
import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments, set_seed

import trainboard

parser = argparse.ArgumentParser()
parser.add_argument("folder")
parser.add_argument("--resume", action="store_true")
parser.add_argument("--kill", type=int)
parser.add_argument("--crash", type=int)
options = parser.parse_args()
callback = trainboard.TrainboardCallback(project="ocr", config={"data": "random"})


def wait_for(condition):
    run = callback.url
    with trainboard.Client() as client:
        while not condition(client.run(run)):
            time.sleep(0.05)


class Mishap(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        if state.global_step == options.kill:
            wait_for(lambda run: run.step == options.kill)
            os.kill(os.getpid(), signal.SIGKILL)
        if state.global_step == options.crash:
            raise MemoryError


set_seed(0)
torch.set_num_threads(1)
examples = [{"input_ids": row, "labels": row} for row in torch.randint(0, 4, (64, 8))]
config = GPT2Config(vocab_size=16, n_positions=8, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
arguments = TrainingArguments(
    options.folder,
    max_steps=60,
    learning_rate=1e-2,
    logging_steps=2,
    eval_strategy="steps",
    eval_steps=10,
    save_steps=20,
    save_total_limit=2,
    use_cpu=True,
    report_to=[],
    disable_tqdm=True,
    hub_token="hf_" + "a" * 34,
)
trainer = Trainer(
    GPT2LMHeadModel(config),
    arguments,
    train_dataset=examples,
    eval_dataset=examples[:8],
    callbacks=[callback, Mishap()],
)
try:
    trainer.train(resume_from_checkpoint=options.resume)
except MemoryError:
    # As in a notebook, the process lives on.
    wait_for(lambda run: run.status == "failed")
else:
    trainer.evaluate()
    trainer.save_state()
