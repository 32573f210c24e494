"""Files of predictions, and reading them back."""

import io
import json

from PIL import Image

from tests.support.board import detail_of


def predictions(*pairs, name="predictions.jsonl", **columns):
    """Each further column has a value for each pair of a reference and a prediction."""
    rows = [
        {"reference": reference, "prediction": prediction} | {key: values[row] for key, values in columns.items()}
        for row, (reference, prediction) in enumerate(pairs)
    ]
    return name, "".join(json.dumps(row) + "\n" for row in rows)


def samples(board, run, **params):
    return board.read(f"/api/runs/{run['id']}/samples", **params)


def pairs(board, run, **params):
    found = samples(board, run, **{"sort": "id", "limit": 1000} | params)["samples"]
    return [(one["reference"], one["prediction"]) for one in found]


def refusal(board, run, status, **params):
    return detail_of(board.get(f"/api/runs/{run['id']}/samples", params=params), status)


def png(shade):
    Image.new("L", (8, 8), shade).save(data := io.BytesIO(), "PNG")
    return data.getvalue()
