"""What the rules look at, straight from a file."""

import json
from pathlib import Path

from trainboard.analysis.findings.subject import Subject
from trainboard.analysis.report import report_on
from trainboard.domain.limits import Limits
from trainboard.formats.readers import read_file


def subject_of(file, **config):
    """`file` is the path of a trainer state, or its document."""
    data = file.read_bytes() if isinstance(file, Path) else json.dumps(file).encode()
    state = read_file("trainer_state.json", data, Limits()).content
    report = report_on(state)
    summary = {name: float(series.values[-1]) for name, series in report.summaries.items()}
    return Subject(
        report.curves,
        report.metrics,
        report.main_curve,
        report.main_evaluation,
        state.step,
        state.max_steps,
        summary,
        {**state.arguments, **config},
    )
