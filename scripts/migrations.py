"""`check` fails if the models and the migrations disagree; `new "message"` drafts the migration that is missing."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory

from trainboard.settings import Settings
from trainboard.store.database import Database
from trainboard.store.migrate import alembic_config, known_versions, migrate


@contextmanager
def migrated_scratch_database() -> Iterator[Config]:
    with (
        TemporaryDirectory() as folder,
        closing(Database(Settings(data_dir=Path(folder), database_url=None), create=True)) as db,
    ):
        migrate(db, known_versions()[-1])
        with db.migrating() as connection:
            yield alembic_config(connection)


def main() -> None:
    with migrated_scratch_database() as config:
        match sys.argv[1:]:
            case ["check"]:
                command.check(config)
            case ["new", message]:
                number = int(ScriptDirectory.from_config(config).get_current_head() or 0) + 1
                command.revision(config, message, autogenerate=True, rev_id=f"{number:04}")
            case _:
                sys.exit(__doc__)


if __name__ == "__main__":
    main()
