"""A run's history, in SQLite inside the run or in PostgreSQL. The manifest says what is done."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.pool import NullPool

from sc_core.base.errors import SelfcorrectError, TransientError, describe, missing_extra
from sc_storage.ledger.tables import attempts, executions, iterations, requests, spending

SQLITE_FILE = "ledger.sqlite"
ERASED_ERROR = "Its message was erased by `selfcorrect forget`."


class Ledger:
    def __init__(self, folder: Path, run_id: str, url_env: str | None) -> None:
        self.run_id = run_id
        self.file = None if url_env else folder / SQLITE_FILE
        self.place = f"${url_env}" if url_env else str(self.file)
        if url_env:
            self.engine = _postgres(url_env)
        else:
            url = sa.URL.create("sqlite", database=str(self.file))
            self.engine = sa.create_engine(url, poolclass=NullPool, connect_args={"timeout": 60})

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        try:
            with self.engine.begin() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            cause = describe(error.orig or error)
            if self.file is None:
                raise TransientError(f"Cannot use the ledger at {self.place} ({cause}).") from None
            raise SelfcorrectError(
                f"Cannot use the ledger {self.place} ({cause}). If the disk is full, free some "
                "space. If the file is damaged, delete it: only history and saved requests go."
            ) from error

    def migrate(self) -> None:
        from alembic import command, config, util

        alembic = config.Config()
        alembic.set_main_option(
            "script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%")
        )
        with self.transaction() as connection:
            if connection.dialect.name == "postgresql":
                # Two runs that start together must not both create the tables.
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(0x5E1FC0)))
            else:
                # sqlite3 would commit each CREATE alone, and a kill would leave half a schema.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            alembic.attributes["connection"] = connection
            try:
                command.upgrade(alembic, "head")
            except util.CommandError as error:
                raise SelfcorrectError(
                    f"The ledger at {self.place} is from a newer release. Upgrade selfcorrect."
                ) from error
            if not connection.execute(self._own(spending)).first():
                connection.execute(spending.insert().values(run_id=self.run_id, sent=0))

    def begin_execution(self, flow: str, flow_run_id: str) -> str:
        execution_id = uuid.uuid4().hex
        with self.transaction() as connection:
            # We hold the run's lock, so whatever still seems to run was killed.
            stale = (executions.c.run_id == self.run_id) & (executions.c.state == "running")
            connection.execute(executions.update().where(stale).values(state="killed"))
            connection.execute(
                executions.insert().values(
                    id=execution_id,
                    run_id=self.run_id,
                    flow=flow,
                    flow_run_id=flow_run_id,
                    state="running",
                    started=_now(),
                )
            )
        return execution_id

    def end_execution(self, execution_id: str, state: str, error: str | None = None) -> None:
        with self.transaction() as connection:
            update = executions.update().where(executions.c.id == execution_id)
            connection.execute(update.values(state=state, error=error, finished=_now()))

    def claim_iteration(self, execution_id: str, wanted: int) -> int:
        """The iteration that an earlier attempt of the same flow run claimed, or else `wanted`."""
        rows = {row["id"]: row for row in self.rows(executions)}
        attempts_so_far = [
            r for r in rows.values() if r["flow_run_id"] == rows[execution_id]["flow_run_id"]
        ]
        claimed = next((row["iteration"] for row in attempts_so_far if row["iteration"]), wanted)
        with self.transaction() as connection:
            connection.execute(
                executions.update().filter_by(id=execution_id).values(iteration=claimed)
            )
        return int(claimed)

    def record_attempt(self, **fields: Any) -> None:
        with self.transaction() as connection:
            connection.execute(attempts.insert().values(run_id=self.run_id, at=_now(), **fields))

    def record_iteration(self, number: int, checkpoint: str, metrics: dict[str, Any]) -> None:
        with self.transaction() as connection:
            if not connection.execute(self._own(iterations).filter_by(number=number)).first():
                fields = {"number": number, "checkpoint": checkpoint, "figures": metrics}
                connection.execute(
                    iterations.insert().values(run_id=self.run_id, finished=_now(), **fields)
                )

    def rows(self, table: sa.Table) -> list[dict[str, Any]]:
        if self.file and not self.file.exists():
            return []
        with self.transaction() as connection:
            if not sa.inspect(connection).has_table(table.name):
                return []
            return [dict(row) for row in connection.execute(self._own(table)).mappings()]

    def request_totals(self) -> dict[str, int]:
        """What a server was asked for and what it reported, finished shards or not."""
        if not (sent := sum(row["sent"] for row in self.rows(spending))):
            return {}
        sums = (sa.func.sum(requests.c[name]) for name in ("input_tokens", "output_tokens"))
        query = sa.select(sa.func.count(), *sums).where(requests.c.run_id == self.run_id)
        with self.transaction() as connection:
            totals = [int(total or 0) for total in connection.execute(query).one()]
        return {
            "sent": sent,
            **dict(zip(("answered", "input_tokens", "output_tokens"), totals, strict=True)),
        }

    def count_answers(self) -> int:
        """How many of a server's answers are saved."""
        if not self.rows(spending):
            return 0
        query = sa.select(sa.func.count(requests.c.answer)).filter_by(run_id=self.run_id)
        with self.transaction() as connection:
            return connection.execute(query).scalar_one()

    def erase_texts(self, filter_metrics: Callable[[Any], Any]) -> None:
        """Nothing says which row an answer or an error is about, so all go. Their counts stay."""
        if not self.rows(spending):
            return
        recorded = self.rows(iterations)
        with self.transaction() as connection:
            for table in (executions, attempts):
                failed = table.update().filter_by(run_id=self.run_id)
                failed = failed.where(table.c.error.is_not(None))
                connection.execute(failed.values(error=ERASED_ERROR))
            for row in recorded:
                own = iterations.update().filter_by(run_id=self.run_id, number=row["number"])
                connection.execute(own.values(figures=filter_metrics(row["figures"])))
            answered = requests.update().filter_by(run_id=self.run_id)
            answered = answered.where(requests.c.answer.is_not(None))
            # Its key is set free, so that the request can be answered and saved again.
            spare_key = sa.literal(uuid.uuid4().hex) + requests.c.key
            connection.execute(answered.values(key=spare_key, answer=sa.null()))

        # Both databases keep old values in their free space until the tables are written anew.
        names = ", ".join(table.name for table in (executions, attempts, iterations, requests))
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM" if self.file else f"VACUUM FULL {names}")

    def _own(self, table: sa.Table) -> Any:
        return sa.select(table).where(table.c.run_id == self.run_id)


def _now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def _postgres(variable: str) -> sa.Engine:
    try:
        url = sa.make_url(os.environ.get(variable, ""))
        if url.get_backend_name() not in ("postgresql", "postgres"):
            raise ValueError
    except (sa.exc.ArgumentError, ValueError):
        raise SelfcorrectError(
            f"compute.ledger_url_env: set ${variable} to a URL like postgresql://user@host/database."
        ) from None
    try:
        return sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            poolclass=NullPool,
            connect_args={"connect_timeout": 10},
        )
    except ImportError:
        raise missing_extra("A PostgreSQL ledger", "postgres") from None
