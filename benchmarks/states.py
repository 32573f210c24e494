"""Generated trainer states, formatted as transformers formats them."""

import json
import math
import random


def trainer_state(steps: int, seed: int, evaluate_every: int = 1000) -> bytes:
    return state_of(log_history(steps, seed, evaluate_every))


def log_history(steps: int, seed: int, evaluate_every: int = 1000) -> list[dict[str, float]]:
    """Four values per step, and three more per evaluation."""
    rng = random.Random(seed)
    history: list[dict[str, float]] = []
    for step in range(1, steps + 1):
        epoch, decay = 3 * step / steps, math.exp(-5 * step / steps)
        history.append(
            {
                "epoch": epoch,
                "grad_norm": rng.lognormvariate(0, 0.4),
                "learning_rate": 5e-5 * (1 - step / (steps + 1)),
                "loss": round((0.3 + 4 * decay) * rng.lognormvariate(0, 0.1), 4),
                "step": step,
            }
        )
        if step % evaluate_every == 0:
            cer = 0.03 + 0.4 * decay + 0.01 * rng.random()
            history.append({"epoch": epoch, "eval_cer": cer, "eval_loss": 10 * cer, "step": step})
    return history


def state_of(history: list[dict[str, float]]) -> bytes:
    steps = history[-1]["step"]
    state = {"epoch": 3.0, "global_step": steps, "log_history": ["HERE"], "max_steps": steps, "num_train_epochs": 3}
    # The same bytes as `indent=2` gives, which would take the slow encoder through a million entries.
    entries = json.dumps(history, separators=(",\n      ", ": "), sort_keys=True)[2:-2]
    entries = "{\n      " + entries.replace("},\n      {", "\n    },\n    {\n      ") + "\n    }"
    return json.dumps(state, indent=2, sort_keys=True).replace('"HERE"', entries).encode() + b"\n"


def wide_state(metrics: int, seed: int, steps: int = 20) -> bytes:
    rng = random.Random(seed)
    names = ["loss", *(f"layer_{number // 10}/norm_{number % 10}" for number in range(1, metrics))]
    history = [{"step": step} | {name: rng.random() for name in names} for step in range(1, steps + 1)]
    return json.dumps({"global_step": steps, "log_history": history}).encode()
