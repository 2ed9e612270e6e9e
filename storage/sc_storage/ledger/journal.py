"""A server's answers and the request budget, kept in the ledger so that they outlive a crash."""

import threading
from typing import Any

import sqlalchemy as sa

from sc_core.generators.base import Journal
from sc_storage.ledger.history import Ledger
from sc_storage.ledger.tables import requests, spending


class LedgerJournal(Journal):
    def __init__(self, ledger: Ledger) -> None:
        # Threads that take turns here are faster than threads that poll SQLite's lock.
        self.ledger = ledger
        self._lock = threading.Lock()

    def recall(self, key: str) -> list[dict[str, Any]] | None:
        query = sa.select(requests.c.answer).filter_by(run_id=self.ledger.run_id, key=key)
        with self._lock, self.ledger.transaction() as connection:
            return connection.execute(query).scalar()

    def spend(self, budget: int | None) -> bool:
        update = spending.update().filter_by(run_id=self.ledger.run_id)
        if budget is not None:
            update = update.where(spending.c.sent < budget)
        with self._lock, self.ledger.transaction() as connection:
            return connection.execute(update.values(sent=spending.c.sent + 1)).rowcount == 1

    def record(self, key: str, answer: list[dict[str, Any]]) -> None:
        from sqlalchemy.dialects import postgresql, sqlite

        insert: Any = (sqlite if self.ledger.file else postgresql).insert(requests)
        statement = insert.values(
            run_id=self.ledger.run_id,
            key=key,
            answer=answer,
            input_tokens=sum(completion["input_tokens"] for completion in answer),
            output_tokens=sum(completion["tokens"] for completion in answer),
        )
        with self._lock, self.ledger.transaction() as connection:
            connection.execute(statement.on_conflict_do_nothing())
