"""`trainboard serve`. The server's modules load only when it runs, so that `--help` is quick."""

import os
import socket
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from .failures import explained


def serve(
    host: Annotated[str, typer.Option(envvar="TRAINBOARD_HOST", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(envvar="TRAINBOARD_PORT", min=0, max=65535, help="0 picks a free one.")] = 8000,
    workers: Annotated[int, typer.Option(envvar="TRAINBOARD_WORKERS", min=1, help="Server processes.")] = 1,
    data_dir: Annotated[
        Path | None, typer.Option(envvar="TRAINBOARD_DATA_DIR", help="Where the history is kept.")
    ] = None,
) -> None:
    """Migrate the database, then serve the dashboard."""
    import uvicorn
    from uvicorn.supervisors import Multiprocess

    from ..settings import Settings
    from ..store.database import Database
    from ..store.migrate import migrate

    if data_dir is not None:
        # Workers are new processes, and read their settings from the environment.
        os.environ["TRAINBOARD_DATA_DIR"] = str(data_dir)
    with explained("Can't open the history"), closing(Database(Settings())) as database:
        migrate(database)
    with explained(f"Can't listen on {host}, port {port} (--host and --port choose another)"):
        listener = _listen(host, port)

    address = _local_address(listener)
    typer.echo(f"Trainboard is at {address}")
    typer.echo(f"The data is in {database.url.database}")
    typer.echo(f"Add a run: curl -F file=@trainer_state.json {address}/runs")
    config = uvicorn.Config(
        "trainboard.main:create_app", factory=True, workers=workers, proxy_headers=False, log_level="warning"
    )
    if workers == 1:
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
    else:
        Multiprocess(config, sockets=[listener]).run()


def _listen(host: str, port: int) -> socket.socket:
    """Listening before the address is printed means that the address works as soon as it shows."""
    listener = socket.create_server(
        (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
    )
    # Connections inherit it. Without it, a small reply can wait 40 ms for the client's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _local_address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
