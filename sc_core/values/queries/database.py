"""A schema in memory, against which queries are compiled and never run."""

import re
import sqlite3
import threading
import time
import weakref
from functools import lru_cache

from sc_core.values.queries.quotes import with_strict_names

MOST_BYTES, MOST_PAGES = 1_000_000, 16_384
#: SQLite quotes the token that it cannot read, which may be the whole text.
LONGEST_MESSAGE = 160
NOT_A_QUERY = "write one read-only query"
_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
# VACUUM compiles without asking the authorizer, and "QUERY PLAN ..." would extend our EXPLAIN.
_QUERY_START = re.compile(
    r"(?:[\s\ufeff]|--[^\n]*|/\*.*?\*/)*+(?:select|with|values)\b", re.I | re.S
)
# The shell's `.schema` prints SQLite's own tables, which it then refuses to create.
_OWN_TABLE = re.compile(r"create\s+table\s+\W?sqlite_\w+\W?\s*\([^)]*\)", re.I)
_VIRTUAL_TABLE = re.compile(
    r"create\s+virtual\s+table\s+(?:if\s+not\s+exists\s+)?"
    r"""["'`\[]?(\w[\w ]{0,200}?)["'`\]]?\s++using\b""",
    re.I,
)
#: FTS and R*Tree keep their data in tables with these endings, which they create themselves.
_SHADOW_TABLE = re.compile(
    r"""create\s+table\s+(?:if\s+not\s+exists\s+)?["']([\w ]+)_"""
    r"""(?:data|idx|content|docsize|config|segments|segdir|stat|node|rowid|parent)["'][^;]*""",
    re.I,
)
#: Those modules read these as they start.
_HARMLESS_PRAGMAS = ("data_version", "page_size")


class Database:
    def __init__(self, schema: str, seconds: float) -> None:
        self.seconds = seconds
        self.deadline = time.monotonic() + seconds
        self.denied = False
        self.lock = threading.Lock()
        # With no statement cache, the authorizer sees every query.
        self.connection = sqlite3.connect(":memory:", check_same_thread=False, cached_statements=0)
        weakref.finalize(self, self.connection.close)
        self.connection.execute("PRAGMA temp_store = MEMORY")
        self.connection.execute(f"PRAGMA max_page_count = {MOST_PAGES}")
        self.connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        self.connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MOST_BYTES)
        # Through a proxy, or the connection's callbacks would keep it open for ever.
        this = weakref.proxy(self)
        self.connection.set_progress_handler(lambda: this.is_late(), 1000)
        self.connection.set_authorizer(_authorize_schema)
        self.connection.executescript(_without_own_tables(schema))
        #: The columns of each table and view, all in lower case.
        self.tables = self._read_tables()
        self.connection.set_authorizer(lambda action, table, *_: this.authorize(action, table))

    def _read_tables(self) -> dict[str, frozenset[str]]:
        """This also starts each virtual table, which the authorizer of queries would not allow."""
        listed = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
        tables = {}
        for (name,) in self.connection.execute(listed).fetchall():
            quoted = name.replace("`", "``")
            try:
                cursor = self.connection.execute(f"SELECT * FROM `{quoted}` LIMIT 0")
            except sqlite3.OperationalError:
                continue  # A view of a table that is not there is a fault only where it is used.
            tables[name.lower()] = frozenset(column.lower() for column, *_ in cursor.description)
        return tables

    def is_late(self) -> bool:
        return time.monotonic() > self.deadline

    def authorize(self, action: int, table: str | None) -> int:
        # Before 3.41, SQLite does not call the progress handler while it compiles.
        if self.is_late():
            return sqlite3.SQLITE_DENY
        # Declaring a table function, such as json_each, asks to update the catalogue.
        if action in _READING or (action == sqlite3.SQLITE_UPDATE and table == "sqlite_master"):
            return sqlite3.SQLITE_OK
        self.denied = True
        return sqlite3.SQLITE_DENY

    def fault(self, query: str) -> str | None:
        """Why the text is not one read-only query that compiles, if it is not."""
        if fault := self._compile(query):
            return fault
        if not _QUERY_START.match(query):
            return NOT_A_QUERY
        strict = with_strict_names(query, self.tables)
        return None if strict == query else self._compile(strict)

    def _compile(self, query: str) -> str | None:
        with self.lock:
            self.deadline = time.monotonic() + self.seconds
            self.denied = False
            try:
                self.connection.execute(f"EXPLAIN {query}").close()
            except (sqlite3.Error, ValueError) as error:
                if self.is_late():
                    return f"write a simpler query: this takes over {self.seconds:g} s to compile"
                if self.denied:
                    return NOT_A_QUERY
                # Python asks for the values of parameters only once the query has compiled.
                if not str(error).startswith("Incorrect number of bindings"):
                    return str(error)[:LONGEST_MESSAGE]
        return None


def _without_own_tables(schema: str) -> str:
    virtual = {name.lower() for name in _VIRTUAL_TABLE.findall(schema)}
    schema = _SHADOW_TABLE.sub(lambda each: "" if each[1].lower() in virtual else each[0], schema)
    return _OWN_TABLE.sub("", schema)


def _authorize_schema(action: int, name: str | None, argument: str | None, *_: str | None) -> int:
    if action == sqlite3.SQLITE_PRAGMA:  # Dumps begin with one.
        is_harmless = name in _HARMLESS_PRAGMAS and argument is None
        return sqlite3.SQLITE_OK if is_harmless else sqlite3.SQLITE_IGNORE
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK


database = lru_cache(maxsize=256)(Database)
