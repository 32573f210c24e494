"""Real servers on loopback: in a thread of the test process, or as the installed command."""

import os
import re
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass

import uvicorn
from fastapi import FastAPI

from trainboard.main import create_app
from trainboard.store.tables import metadata


@dataclass
class Server:
    url: str
    app: FastAPI

    @property
    def database(self):
        return self.app.state.database

    def wipe(self):
        with self.database.writing() as session:
            for table in reversed(metadata.sorted_tables):
                session.exec(table.delete())

    def row_count(self):
        with self.database.reading() as session:
            return sum(len(session.exec(table.select()).all()) for table in metadata.sorted_tables)


@contextmanager
def serving(settings):
    app = create_app(settings)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", proxy_headers=False))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            while not server.started:
                assert thread.is_alive(), "the server did not start"
                time.sleep(0.005)
            yield Server(url, app)
        finally:
            server.should_exit = True
            thread.join(30)


@contextmanager
def serving_command(executable, folder, *options, **variables):
    """Yields the address that `trainboard serve` prints, and its process."""
    environment = os.environ | {"TRAINBOARD_DATA_DIR": str(folder / "data")} | variables
    command = [executable, "serve", "--port", "0", *options]
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0], process
        finally:
            process.terminate()
            process.wait(30)
