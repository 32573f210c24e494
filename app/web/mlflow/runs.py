"""Creating runs, logging to them, and reading them back."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Struct
from sqlmodel import Session

from ...domain.errors import BadInputError, NotFoundError, said_of
from ...domain.limits import MAX_STEP
from ...domain.trackers import as_name
from ...filters.mlflow import Field, Search
from ...formats.mlflow import NAME_TAG, DatasetInput, Id, Key, Label, Pair, RunStatus, Time, harmless
from ...formats.mlflow_points import Logged
from ...ingest.mlflow import Tracking, history_of
from ...runs.review import review_in_time
from ...store.runs import edits, mlflow
from ...store.runs.mlflow import Tracked
from ...store.runs.waiting import keep_for_mlflow
from ...store.tables import MlflowRun, Project, Run, now
from ...store.team import quotas
from ..dependencies import Context
from .calls import Json, Need, PageSize, View, as_pairs, by_key, call, is_in_view, page, present
from .experiments import id_of, project_to_log_to, projects_among

_MODELS_TAG = "mlflow.log-model.history"
_ATTRIBUTES = ("run_id", "run_name", "status", "user_id", "start_time", "end_time", "artifact_uri")
_COLUMNS = {"metrics": "latest", "params": "params", "tags": "tags", "datasets": "links"}
_MOST_MODEL_METRICS = 10_000
# Workers of a sweep can ask for equal runs in one millisecond. A retry takes longer than this.
_SOONEST_RETRY = timedelta(seconds=1)

Step = Annotated[int, msgspec.Meta(ge=-MAX_STEP, le=MAX_STEP)]


class OfRun(Struct, kw_only=True):
    run_id: str = ""
    run_uuid: str = ""

    @property
    def run(self) -> str:
        if not (self.run_id or self.run_uuid):
            raise BadInputError("The parameter 'run_id' is missing; add it to the request.")
        return self.run_id or self.run_uuid


class Creation(Struct):
    experiment_id: str = "0"
    user_id: Label = ""
    run_name: str = ""
    start_time: Time | None = None
    tags: list[Pair] = []


class Update(OfRun):
    status: RunStatus | None = None
    end_time: Time | None = None
    run_name: str = ""


class Metric(Struct, omit_defaults=True, gc=False):
    key: str
    value: float
    timestamp: Time
    step: Step = 0
    model_id: str | None = None
    dataset_name: str | None = None
    dataset_digest: str | None = None


class OneMetric(Metric, kw_only=True, gc=False):
    run_id: str = ""
    run_uuid: str = ""


class OnePair(OfRun):
    key: Key
    value: str = ""


class Batch(OfRun):
    metrics: list[Metric] = []
    params: list[Pair] = []
    tags: list[Pair] = []


class ModelLink(Struct):
    model_id: Id
    step: Step = 0


class Links(OfRun):
    datasets: list[DatasetInput] = []
    models: list[ModelLink] = []


class OldModel(OfRun):
    model_json: str


class HistoryQuery(OfRun):
    metric_key: Key
    max_results: Annotated[int, msgspec.Meta(ge=1)] | None = None
    page_token: str = ""


class Query(Struct):
    experiment_ids: list[str] = []
    filter: str = ""
    order_by: list[str] = []
    run_view_type: View = "ACTIVE_ONLY"
    max_results: PageSize = 1000
    page_token: str = ""


@contextmanager
def tracking(ctx: Context, key: str) -> Iterator[tuple[Session, Tracking]]:
    with ctx.writing_runs() as session:
        run, record = mlflow.get(session, key)
        require_active(run, record)
        yield session, Tracking(session, run, record, ctx.settings.limits)


def require_active(run: Run, record: MlflowRun) -> None:
    if run.trashed_at:
        raise BadInputError(f"The run {record.key} is in the trash; restore it to log to it.")


def artifact_uri(experiment_id: str, record: MlflowRun) -> str:
    return f"mlflow-artifacts:/{experiment_id}/{record.key}/artifacts"


@call("POST", "runs/create", Need.LOG)
def create_run(ctx: Context, request: Creation) -> Json:
    tags = by_key(request.tags)
    if request.run_name and tags.setdefault(NAME_TAG, request.run_name) != request.run_name:
        raise BadInputError(f"`run_name` and the tag {NAME_TAG} give the run different names; leave one out.")
    with ctx.writing_runs() as session:
        project = project_to_log_to(session, request.experiment_id)
        if (found := _asked_for_before(session, ctx, project, request.start_time, tags)) is None:
            new = Tracking.create(session, project, request.user_id, request.start_time, ctx.settings.limits)
            new.tag(tags)
            found = new.run, new.record
        return {"run": _described(id_of(project), found)}


@call("GET", "runs/get", Need.LOOK_UP)
def get_run(ctx: Context, request: OfRun) -> Json:
    with _reading(ctx, request.run) as (session, found):
        return {"run": _described(_experiment_of(session, found[0]), found)}


@call("POST", "runs/update", Need.LOG)
def update_run(ctx: Context, request: Update) -> Json:
    with tracking(ctx, request.run) as (session, own):
        # The points that came before its end must not look like a resume's.
        own.log()
        own.record.end_time = own.record.end_time if request.end_time is None else request.end_time
        if request.run_name:
            own.tag({NAME_TAG: request.run_name})
        own.log(status=request.status)
        info = _info(_experiment_of(session, own.run), (own.run, own.record))
    review_in_time(ctx.database, [own.run], {})
    return {"run_info": info}


@call("POST", "runs/log-metric", Need.LOG)
def log_metric(ctx: Context, request: OneMetric) -> Json:
    return log_batch(ctx, Batch(run_id=request.run_id, run_uuid=request.run_uuid, metrics=[request]))


@call("POST", "runs/log-parameter", Need.LOG)
def log_param(ctx: Context, request: OnePair) -> Json:
    return log_batch(ctx, Batch(run_id=request.run, params=[Pair(request.key, request.value)]))


@call("POST", "runs/set-tag", Need.LOG)
def set_tag(ctx: Context, request: OnePair) -> Json:
    return log_batch(ctx, Batch(run_id=request.run, tags=[Pair(request.key, request.value)]))


@call("POST", "runs/log-batch", Need.LOG)
def log_batch(ctx: Context, request: Batch) -> Json:
    with said_of("The request"):
        points = Logged.of((one.key, one.step, one.timestamp, one.value) for one in request.metrics).check()
    params, of_models = by_key(request.params), [one for one in request.metrics if one.model_id]
    if any(params[one.key] != one.value for one in request.params):
        raise BadInputError("The batch gives one param two values; send each once.")
    is_plain = len(points) and not (params or request.tags or of_models)
    if is_plain and _let_wait(ctx, request.run, points):
        return {}
    with tracking(ctx, request.run) as (session, own):
        own.log(points, params)
        if request.tags:
            own.tag(by_key(request.tags))
        _score_models(session, own.record, of_models)
        quotas.enforce(session, [own.run])
    return {}


@call("POST", "runs/delete-tag", Need.LOG)
def delete_tag(ctx: Context, request: OnePair) -> Json:
    with tracking(ctx, request.run) as (_, own):
        if request.key not in own.record.tags:
            raise NotFoundError(f"The run has no tag {request.key!r}.")
        own.tag({request.key: None})
    return {}


@call("POST", "runs/log-inputs", Need.LOG)
def log_inputs(ctx: Context, request: Links) -> Json:
    models = [{"model_id": one.model_id} for one in request.models]
    return _link(ctx, request.run, dataset_inputs=[one.harmless() for one in request.datasets], model_inputs=models)


@call("POST", "runs/outputs", Need.LOG)
def log_outputs(ctx: Context, request: Links) -> Json:
    return _link(ctx, request.run, model_outputs=msgspec.to_builtins(request.models))


@call("POST", "runs/log-model", Need.LOG)
def record_model(ctx: Context, request: OldModel) -> Json:
    """As MLflow 2 does it: a list in a tag."""
    with tracking(ctx, request.run) as (_, own):
        try:
            model = msgspec.json.decode(request.model_json, type=Json)
            known = msgspec.json.decode(own.record.tags.get(_MODELS_TAG, "[]"), type=list[Json])
        except msgspec.DecodeError:
            raise BadInputError(
                f"`model_json` must be a JSON object, and the tag {_MODELS_TAG} a list of them."
            ) from None
        own.tag({_MODELS_TAG: json.dumps(known + [model] * (model not in known))})
    return {}


@call("POST", "runs/delete", Need.EDIT)
def delete_run(ctx: Context, request: OfRun) -> Json:
    return _set_trashed(ctx, request.run, is_trashed=True)


@call("POST", "runs/restore", Need.EDIT)
def restore_run(ctx: Context, request: OfRun) -> Json:
    return _set_trashed(ctx, request.run, is_trashed=False)


@call("GET", "metrics/get-history", Need.READ)
def get_history(ctx: Context, request: HistoryQuery) -> Json:
    with _reading(ctx, request.run) as (session, found):
        points = history_of(session, *found, request.metric_key)
    part, token = page(len(points), request.page_token, request.max_results)
    rows = points[np.lexsort((points.values, points.steps, points.times))[part]].rows()
    metrics = [{"key": name, "value": value, "timestamp": time, "step": step} for name, step, time, value in rows]
    return present(metrics=metrics, next_page_token=token)


@call("POST", "runs/search", Need.READ)
def search_runs(ctx: Context, request: Query) -> Json:
    def read(one: Tracked, field: Field) -> Any:
        run, record = one
        match field.kind:
            case "metrics":
                return record.latest[field.name][2] if field.name in record.latest else None
            case "params":
                return record.params.get(field.name)
            case "tags":
                return run.name if field.name == NAME_TAG else record.tags.get(field.name)
            case "datasets":
                return [_of_dataset(told, field.name) for told in record.links.get("dataset_inputs", ())]
        return _info(experiments[run.project_id], one).get(field.name)

    search = Search.parse(request.filter, [*request.order_by, "start_time DESC", "run_id"], _ATTRIBUTES)
    if any(field.kind == "datasets" for field, _ in search.order):
        raise BadInputError("Runs can't be ordered by their data sets.")
    ctx.inbox.empty()
    with ctx.reading() as session:
        experiments = projects_among(session, request.experiment_ids)
        stored = mlflow.in_projects(session, experiments, {_COLUMNS.get(kind, "") for kind in search.kinds})
        shown = [one for one in stored if is_in_view(request.run_view_type, is_deleted=bool(one[0].trashed_at))]
        found = search.among(shown, read)
        part, token = page(len(found), request.page_token, request.max_results)
        mlflow.load_whole(session, [run.id for run, _ in found[part]])
        return present(
            runs=[_described(experiments[one[0].project_id], one) for one in found[part]], next_page_token=token
        )


@contextmanager
def _reading(ctx: Context, key: str) -> Iterator[tuple[Session, Tracked]]:
    """A client reads its own writes, whichever server took them."""
    ctx.inbox.empty(mlflow_key=key if key.isprintable() else None)
    with ctx.reading() as session:
        yield session, mlflow.get(session, key)


def _asked_for_before(
    session: Session, ctx: Context, project: Project, start_time: int | None, tags: dict[str, str]
) -> Tracked | None:
    """The run that the same request made, if its reply was lost."""
    others = harmless({name: text for name, text in tags.items() if name != NAME_TAG})
    for run, record in mlflow.started_at(session, project, start_time) if start_time else ():
        is_untouched = record.status == "RUNNING" and not (record.params or record.latest or run.trashed_at)
        is_same = record.tags == others and (as_name(tags.get(NAME_TAG, "")) or f"run {run.public_id}") == run.name
        if (
            is_untouched
            and is_same
            and run.uploaded_by_id == ctx.caller.account_id
            and now() - run.created_at > _SOONEST_RETRY
        ):
            return run, record
    return None


def _score_models(session: Session, record: MlflowRun, metrics: Sequence[Metric]) -> None:
    for key in {one.model_id for one in metrics if one.model_id}:
        model = mlflow.model(session, key)[2]
        own = (one for one in metrics if one.model_id == key)
        new = [
            present(**{name: getattr(one, name) for name in Metric.__struct_fields__}, run_id=record.key) for one in own
        ]
        in_order = sorted([*model.metrics, *new], key=lambda one: (one["step"], one["timestamp"]))
        last = {(one["key"], one.get("dataset_name"), one.get("dataset_digest")): one for one in in_order}
        model.metrics = list(last.values())[-_MOST_MODEL_METRICS:]


def _link(ctx: Context, key: str, **links: Sequence[Json]) -> Json:
    def identity(link: Json) -> object:
        return (link["dataset"]["name"], link["dataset"]["digest"]) if "dataset" in link else link["model_id"]

    with tracking(ctx, key) as (_, own):
        for name, new in links.items():
            distinct: dict[object, Json] = {}
            for link in (*own.record.links.get(name, ()), *new):
                distinct.setdefault(identity(link), link)
            own.record.links = own.record.links | {name: list(distinct.values())}
    return {}


def _set_trashed(ctx: Context, key: str, *, is_trashed: bool) -> Json:
    with ctx.writing() as session:
        edits.apply(session, mlflow.get(session, key)[:1], edits.Changes.model_validate({"trashed": is_trashed}))
    return {}


def _of_dataset(told: Json, name: str) -> str | None:
    tags = {one["key"]: one["value"] for one in told.get("tags", ())}
    found: str | None = tags.get("mlflow.data.context") if name == "context" else told["dataset"][name]
    return found


def _experiment_of(session: Session, run: Run) -> str:
    return id_of(session.get_one(Project, run.project_id))


def _info(experiment_id: str, found: Tracked) -> Json:
    run, record = found
    return present(
        run_id=record.key,
        run_uuid=record.key,
        run_name=run.name,
        experiment_id=experiment_id,
        user_id=record.user,
        status=record.status,
        start_time=record.start_time,
        end_time=record.end_time,
        artifact_uri=artifact_uri(experiment_id, record),
        lifecycle_stage="deleted" if run.trashed_at else "active",
    )


def _described(experiment_id: str, found: Tracked) -> Json:
    run, record = found
    metrics = [
        {"key": name, "value": value, "timestamp": time, "step": step}
        for name, (step, time, value, _) in record.latest.items()
    ]
    return {
        "info": _info(experiment_id, found),
        "data": present(
            metrics=metrics, params=as_pairs(record.params), tags=as_pairs(record.tags | {NAME_TAG: run.name})
        ),
        "inputs": present(**{name: record.links.get(name) for name in ("dataset_inputs", "model_inputs")}),
        "outputs": present(model_outputs=record.links.get("model_outputs")),
    }


def _let_wait(ctx: Context, key: str, points: Logged) -> bool:
    """False if these points need the run's whole attention."""
    if points.steps.min() < 0:
        return False
    with ctx.writing_runs() as session:
        is_taken = keep_for_mlflow(session, key, points.names, points.pack())
    ctx.inbox.note_arrival()
    return is_taken
