"""A run's checkpoints, and the search for weights by their hash."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from ...analysis.recommendation import recommend
from ...domain.checkpoints import as_digest
from ...domain.errors import BadInputError
from ...runs.review import subject_of
from ...store.runs import digests, findings
from ..dependencies import Ctx
from ..errors import NOT_FOUND
from .schemas import JsonObject, Parameters, Reply

router = APIRouter(prefix="/api")


class ScoredStep(Reply):
    step: int
    value: float | None = Field(description="Null if that step was not evaluated.")


class RecommendationReply(Reply):
    metric: str | None
    use: ScoredStep | None = Field(description="The best checkpoint that is known to exist.")
    reason: str
    best_evaluation: ScoredStep | None
    trainers_pick: ScoredStep | None
    worth_a_look: ScoredStep | None = Field(description="A better step that was probably saved too.")


class LedgerReply(Reply):
    checkpoints: list[JsonObject] = Field(description="In the manifest's shape, by step.")
    final: JsonObject | None = Field(description="The weights in the output folder's root.")
    superseded: list[JsonObject] = Field(description="Records whose step was saved again with another hash.")
    abandoned: list[JsonObject] = Field(description="Records from after a step that the run was then resumed at.")
    recommendation: RecommendationReply


class HashParameters(Parameters):
    sha256: str = Field(description="A hash, or at least its first 4 digits.")
    limit: int = Field(100, ge=1, le=1000)


class FoundWeights(Reply):
    run: str
    name: str
    url: str
    step: int | None = Field(description="Null for the final weights.")
    sha256: str
    path: str | None = Field(description="The file that has this hash, unless it is that of the weights as a whole.")
    remark: str = Field(description="`gone`, `superseded`, `abandoned` or empty.")


class HashReply(Reply):
    checkpoints: list[FoundWeights]


@router.get("/runs/{run_id}/checkpoints", responses=NOT_FOUND)
def list_checkpoints(ctx: Ctx, run_id: str) -> LedgerReply:
    with ctx.reading_run(run_id) as (session, run):
        subject = subject_of(session, run)
        recommendation = recommend(subject, findings.of_run(session, run).findings)
        return LedgerReply.model_validate(vars(subject.ledger) | {"recommendation": recommendation})


@router.get("/checkpoints")
def find_checkpoints(ctx: Ctx, query: Annotated[HashParameters, Query()]) -> HashReply:
    """Which run and step did this weights file come from?"""
    if (beginning := as_digest(query.sha256)) is None:
        raise BadInputError("`sha256` must be 4 to 64 hexadecimal digits, as `sha256sum FILE` prints them.")
    with ctx.reading() as session:
        return HashReply(
            checkpoints=[
                FoundWeights(
                    run=hit.run.public_id,
                    name=hit.run.name,
                    url=ctx.url(f"/runs/{hit.run.public_id}"),
                    step=hit.checkpoint.step,
                    sha256=hit.sha256,
                    path=hit.path,
                    remark=hit.remark,
                )
                for hit in digests.find(session, beginning, query.limit)
            ]
        )
