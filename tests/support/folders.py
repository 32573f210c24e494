"""Output folders on disk, with small but well-formed weights."""

import hashlib
import json
import random
import shutil

from tests.support.files import DATA


def safetensors(seed, parameters=500):
    tensors = {
        "__metadata__": {"format": "pt"},
        "weight": {"dtype": "F32", "shape": [parameters - 1, 1], "data_offsets": [0, 4 * parameters - 4]},
        "scale": {"dtype": "F32", "shape": [], "data_offsets": [4 * parameters - 4, 4 * parameters]},
    }
    header = json.dumps(tensors).encode()
    return len(header).to_bytes(8, "little") + header + random.Random(seed).randbytes(4 * parameters)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        content = content.encode() if isinstance(content, str) else content
        (folder / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content, indent=2).encode())
    return folder


def healthy_folder(parent, name="healthy"):
    """Three checkpoints. The final weights are those of the best, step 200."""
    folder = shutil.copytree(DATA / "healthy", parent / name)
    for step in (100, 200, 300):
        write(folder / f"checkpoint-{step}", {"model.safetensors": safetensors(step), "optimizer.pt": b"%d" % step})
        shutil.copy(folder / "config.json", folder / f"checkpoint-{step}")
    return write(folder, {"model.safetensors": safetensors(200)})


def sha256(*contents):
    return hashlib.sha256(b"".join(contents)).hexdigest()
