"""The analysing and compressing that an upload needs, done before the write lock is taken."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..analysis.reducing import SPARKLINE_POINTS, reduce
from ..analysis.report import Report, report_on
from ..domain.attachments import Configuration, Results
from ..domain.checkpoints import Manifest, Weights
from ..domain.series import Points
from ..formats.readers import ARGUMENTS
from ..store import chunks, codec
from ..store.originals import PackedFile
from .paths import derive_name
from .reading import LogFile, StateFile
from .training import Training

_CLOCK_POINTS = 1000


@dataclass(frozen=True, eq=False)
class PreparedReport:
    report: Report
    chunks: Sequence[chunks.ChunkRow]
    sparkline: bytes | None


@dataclass(frozen=True, eq=False)
class PreparedState(PreparedReport):
    file: StateFile
    original: PackedFile


@dataclass(frozen=True, eq=False)
class PreparedLog:
    file: LogFile
    chunks: Sequence[chunks.ChunkRow]
    clock: bytes | None
    original: PackedFile


@dataclass(frozen=True, eq=False)
class PreparedTraining:
    folder: str | None
    derived_name: str | None
    # The incoming file that tells most about it.
    sent_as: str
    state: PreparedState | None
    logs: Sequence[PreparedLog]
    curves: Mapping[str, Points]
    weights: Sequence[Weights]
    saved_steps: Sequence[int]
    # By format.
    configs: Mapping[str, Mapping[str, Any]]
    results: Mapping[str, float]
    # The originals of the files without a history.
    attachments: Sequence[PackedFile]
    manifest_digests: Sequence[str | None]

    @property
    def arguments(self) -> dict[str, Any]:
        """All that can tell this training from another with the same values."""
        given = self.configs.get(ARGUMENTS) or self.configs.get("tensorboard") or {}
        worked_out = self.state.file.state.arguments if self.state else {}
        return {**worked_out, **{f"given {name}": value for name, value in given.items() if "." not in name}}


def prepare(training: Training) -> PreparedTraining:
    names = [derive_name(file.source.path, file.state.best.checkpoint) for file in training.states]
    names += [derive_name(file.source.path, file.log.best_checkpoint) for file in training.logs]
    configs = {file.source.format: file.log.config for file in training.logs if file.log.config}
    results: dict[str, float] = {}
    for file in training.attachments:
        if isinstance(file.content, Configuration):
            configs[file.source.format] = file.content.values
        elif isinstance(file.content, Results):
            results |= file.content.values
    # Each checkpoint has a copy of the same config.json.
    distinct = {file.source.digest: file.source for file in training.attachments}
    return PreparedTraining(
        folder="/".join(training.folder) or None,
        derived_name=next(filter(None, names or [derive_name(training.attachments[0].source.path)]), None),
        sent_as=(training.states or training.logs or training.attachments)[0].source.sent_as,
        state=_prepare_state(training.states[0]) if training.states else None,
        logs=list(map(_prepare_log, training.logs)),
        curves=training.curves,
        weights=training.weights,
        saved_steps=[file.state.step for file in training.states if file.source.path.saved_step == file.state.step],
        configs=configs,
        results=results,
        attachments=[packed for source in distinct.values() if (packed := source.pack()).size],
        manifest_digests=[file.source.digest for file in training.attachments if isinstance(file.content, Manifest)],
    )


def prepare_report(report: Report) -> PreparedReport:
    return PreparedReport(
        report,
        chunks.encode(report.curves, in_summary=False) + chunks.encode(report.summaries, in_summary=True),
        pack_sparkline(report),
    )


def pack_sparkline(report: Report) -> bytes | None:
    if report.main_curve is None:
        return None
    return codec.pack_points(reduce(report.curves[report.main_curve], SPARKLINE_POINTS))


def pack_clock(clock: Points | None) -> bytes | None:
    """It only places steps on an axis, so a thousand readings are plenty."""
    if clock is None:
        return None
    return codec.pack_points(clock[np.unique(np.linspace(0, len(clock) - 1, _CLOCK_POINTS).astype(np.int64))])


def _prepare_state(file: StateFile) -> PreparedState:
    return PreparedState(**vars(prepare_report(report_on(file.state))), file=file, original=file.source.pack())


def _prepare_log(file: LogFile) -> PreparedLog:
    rows = chunks.encode(file.log.history.series, in_summary=False)
    return PreparedLog(file, rows, pack_clock(file.log.clock), file.source.pack())
