"""Files to upload: real ones, and made ones."""

import json
import math
from pathlib import Path

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"


def real(folder):
    return DATA / folder / "trainer_state.json"


def in_folder(folder):
    return f"{folder}/trainer_state.json", real(folder)


def state(entries, **fields):
    step = max((entry["step"] for entry in entries), default=0)
    return {"global_step": step, "max_steps": 10_000, "log_history": entries} | fields


def training(first, last, shift=0.0):
    return [{"step": step, "loss": 1 / step + shift} for step in range(first, last + 1)]


def curve(values, metric="loss"):
    return state([{"step": step, metric: value} for step, value in enumerate(values, 1)])


def evaluation(step, runtime=1.5, **values):
    return {"step": step, "eval_runtime": runtime, "eval_loss": 0.5} | values


def summary(step, **values):
    return {"step": step, "train_loss": 0.7, "train_runtime": 60.0, "total_flos": 1e9} | values


def manifest(*steps, salt="a"):
    return {"checkpoints": [{"step": step, "file_size_bytes": 1000, "sha256": f"{salt}{step:063x}"} for step in steps]}


def as_served(value):
    return float(value) if math.isfinite(float(value)) else json.dumps(float(value))


def logged_curves(document):
    """An independent, plain reading of a real state file."""

    def numbers(entry, prefix=""):
        for key, value in entry.items():
            if isinstance(value, dict):
                yield from numbers(value, f"{prefix}{key}/")
            elif type(value) in (int, float) and prefix + key not in ("step", "global_step"):
                yield prefix + key, value

    curves, closed = {}, False
    for entry in document["log_history"]:
        closed = "loss" not in entry and (closed or "train_runtime" in entry)
        for name, value in () if closed else numbers(entry):
            curves.setdefault(name, []).append((entry["step"], as_served(value)))
    return {name: sorted(points, key=lambda point: point[0]) for name, points in curves.items()}
