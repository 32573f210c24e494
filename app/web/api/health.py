"""For load balancers and container health checks."""

from fastapi import APIRouter

from ...store.runs import runs
from ..dependencies import Ctx
from .schemas import Health

router = APIRouter()


@router.get("/healthz")
def check_health(ctx: Ctx) -> Health:
    """200 when the database answers."""
    with ctx.reading() as session:
        runs.check_access(session)
    return Health(status="ok")
