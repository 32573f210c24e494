"""`trainboard serve`. The server's modules load only when it runs, so that `--help` is quick."""

import gc
import socket
from contextlib import ExitStack, closing, suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

import typer

from .failures import explained
from .local import DataDir
from .terminal import say

Port = Annotated[int, typer.Option(envvar="TRAINBOARD_PORT", min=0, max=65535, help="0 picks a free one.")]

_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "loggers": {"uvicorn.access": {"level": "INFO"}},
    "root": {"level": "WARNING", "handlers": ["stderr"]},
}


def serve(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="PATH", help="Files or folders to import and watch.")
    ] = None,
    host: Annotated[str, typer.Option(envvar="TRAINBOARD_HOST", help="The address to listen on.")] = "127.0.0.1",
    port: Port = 8000,
    workers: Annotated[int, typer.Option(envvar="TRAINBOARD_WORKERS", min=1, help="Server processes.")] = 1,
    _: DataDir = None,
) -> None:
    """Migrate the database, then serve the dashboard."""
    # Loading makes next to no garbage, so looking for it only delays the start.
    gc.disable()
    import uvicorn
    from uvicorn.supervisors import Multiprocess

    from ..domain.access import OWNER, Role
    from ..settings import Settings
    from ..store.database import Database
    from ..store.migrate import migrate
    from ..store.team import accounts, invitations

    with explained("Can't open the history"), closing(Database(settings := Settings(), create=True)) as database:
        migrate(database)
        with explained(f"Can't listen on {host}, port {port} (--host and --port choose another)"):
            listener = _listen(host, port)
        address = settings.public_base or _local_address(listener)
        typer.echo(f"Trainboard is at {address}")
        typer.echo(f"The data is in {database.backend.location}")
        with database.reading(OWNER) as session:
            has_accounts = accounts.any_exist(session)
        is_local = settings.public_url is None and ip_address(listener.getsockname()[0]).is_loopback
        if is_local and not has_accounts:
            typer.echo(f"Add a run: curl -F file=@trainer_state.json {address}/runs")
        elif not has_accounts:
            with database.writing(OWNER) as session:
                path = f"/invite/{invitations.invite(session, Role.ADMIN)}"
            typer.echo(f"There is no account yet. This link creates the first admin, once: {address}{path}")

    config = uvicorn.Config(
        "trainboard.main:create_app",
        factory=True,
        workers=workers,
        forwarded_allow_ips=settings.trusted_proxies,
        log_config=_LOGGING,
        server_header=False,
    )
    if workers == 1:
        config.load()
    gc.freeze()
    gc.enable()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        if paths:
            from ..offline.follower import following

            stack.enter_context(following(paths, settings, address, lambda text: say(text, stderr=True)))
        if workers == 1:
            uvicorn.Server(config).run([listener])
        else:
            Multiprocess(config, sockets=[listener]).run()


def _listen(host: str, port: int) -> socket.socket:
    """Listening before the address is printed means that the address works as soon as it shows."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=2048)
    # Connections inherit it. Without it, a small reply can wait 40 ms for the client's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _local_address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
