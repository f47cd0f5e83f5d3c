"""Brings a database to the current revision."""

from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect, select

from remit.core.errors import StorageError
from remit.journal.schema import REVISION, metadata

_version = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


def stored_revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(_version.name):
        return None
    return str(connection.scalar(select(_version.c.version_num)))


def migrate(connection: Connection) -> None:
    revision = stored_revision(connection)
    if revision is None:
        # Importing Alembic takes longer than a whole first run. A test holds both paths to one schema.
        metadata.create_all(connection)
        _version.create(connection)
        connection.execute(_version.insert().values(version_num=REVISION))
    elif revision > REVISION:
        raise StorageError(f"The journal is at revision {revision}, and this Remit knows {REVISION}. Upgrade Remit.")
    elif revision != REVISION:
        upgrade(connection)


def upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(config, "head")
