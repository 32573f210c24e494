"""The analysing and compressing that an upload needs, done before the write lock is taken."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..analysis.reducing import reduce
from ..analysis.report import Report, report_on
from ..domain.checkpoints import Weights
from ..store import chunks, codec
from ..store.originals import PackedFile
from .grouping import Training
from .paths import derive_name
from .reading import StateFile

_SPARKLINE_POINTS = 64


@dataclass(frozen=True, eq=False)
class PreparedState:
    file: StateFile
    report: Report
    chunks: Sequence[chunks.ChunkRow]
    sparkline: bytes | None
    original: PackedFile


@dataclass(frozen=True, eq=False)
class PreparedTraining:
    folder: str | None
    derived_name: str | None
    state: PreparedState | None
    weights: Sequence[Weights]
    manifests: Sequence[PackedFile]


def prepare(training: Training) -> PreparedTraining:
    names = [derive_name(file.source.path, file.state.best_checkpoint) for file in training.states]
    return PreparedTraining(
        folder="/".join(training.folder) or None,
        derived_name=next(filter(None, names or [derive_name(training.manifests[0].path)]), None),
        state=_prepare_state(training.states[0]) if training.states else None,
        weights=training.weights,
        manifests=[manifest.pack() for manifest in training.manifests],
    )


def _prepare_state(file: StateFile) -> PreparedState:
    report = report_on(file.state)
    main_curve = None if report.main_curve is None else report.curves[report.main_curve]
    return PreparedState(
        file=file,
        report=report,
        chunks=chunks.encode(report.curves, file.source.format, in_summary=False)
        + chunks.encode(report.summaries, file.source.format, in_summary=True),
        sparkline=None if main_curve is None else codec.pack_points(reduce(main_curve, _SPARKLINE_POINTS)),
        original=file.source.pack(),
    )
