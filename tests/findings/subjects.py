"""What the rules look at, straight from a file."""

import json
from pathlib import Path

from trainboard.analysis.curves.statistics import statistics_of
from trainboard.analysis.findings.subject import Subject
from trainboard.analysis.headline import main_curve, main_evaluation
from trainboard.domain.limits import Allowance, Limits
from trainboard.formats.file import read_file


def subject_of(file, **config):
    """`file` is the path of a trainer state, or its document."""
    data = file.read_bytes() if isinstance(file, Path) else json.dumps(file).encode()
    (state,), _ = read_file("trainer_state.json", data, Allowance(Limits()))
    metrics = statistics_of(state.log.curves, state.log.summaries)
    summary = {name: float(series.values[-1]) for name, series in state.log.summaries.items()}
    return Subject(
        state.log.curves,
        metrics,
        main_curve(metrics),
        main_evaluation(metrics),
        state.step,
        state.max_steps,
        summary,
        {**state.plan, **config},
    )
