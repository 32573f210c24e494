"""A loop that logs to W&B. With the argument `pause` it waits for a line of input half-way."""

import sys
import time

import numpy as np
import wandb

config = {"lr": 3e-4, "optimizer": {"name": "adam"}, "hub_token": "hf_" + "a" * 34}
run = wandb.init(project="ocr", name="first", tags=["small"], notes="A try.", group="seeds", config=config)
wandb.define_metric("iteration")
wandb.define_metric("*", step_metric="iteration")
print("a confidential line")
for step in range(10, 3001, 10):
    wandb.log({"iteration": step, "train": {"loss": 100 / step}, "odd": float("nan"), "remark": "text"})
    if step == 2000 and "pause" in sys.argv:
        input()
table = wandb.Table(columns=["reference", "prediction"], data=[["007", "001"], ["ab", "ab"]])
pictures = [wandb.Image(np.full((8, 8, 3), shade, np.uint8)) for shade in (0, 100, 200)]
wandb.log(
    {"val/cer": 0.2, "line": pictures[0], "lines": pictures[1:], "texts": table, "weights": wandb.Histogram([1, 2])}
)
wandb.log({"line": wandb.Image(np.full((8, 8, 3), 50, np.uint8))})
run.summary["scores"] = {"f1": 0.5}
wandb.config.update({"late": 1})
run.summary["test_cer"] = 0.25
run.name = "renamed"
# For a reading of the machine.
time.sleep(2)
wandb.finish()
