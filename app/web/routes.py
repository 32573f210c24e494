"""Every router. A request tries them in this order, so the busiest come first."""

from . import assets
from .api import (
    checkpoints,
    comments,
    compare,
    edits,
    export,
    files,
    findings,
    health,
    live,
    names,
    runs,
    series,
    shares,
    upload,
    views,
)
from .api import projects as projects_api
from .api import samples as samples_api
from .api import system as system_api
from .mlflow import artifacts
from .mlflow import routes as mlflow
from .pages import (
    account,
    code,
    comparison,
    gallery,
    history,
    login,
    projects,
    reports,
    revisions,
    run,
    samples,
    shared,
    sign_on,
    storage,
    system,
    team,
)

_API = (
    live,
    mlflow,
    series,
    runs,
    findings,
    checkpoints,
    export,
    files,
    upload,
    edits,
    names,
    comments,
    shares,
    health,
)
_PAGES = (
    revisions,
    history,
    run,
    samples,
    system,
    code,
    gallery,
    comparison,
    reports,
    shared,
    projects,
    login,
    sign_on,
    account,
    team,
    storage,
)
ROUTERS = [
    module.router
    for module in (*_API, compare, views, projects_api, samples_api, system_api, artifacts, *_PAGES, assets)
]
