"""Rules that guess what a query which does not compile was meant to be.

SQLite names one fault at a time, so the rules go round until it names none. They bring in no name
that the schema lacks, and no number.
"""

import logging
import re
from collections.abc import Callable, Iterator

import sqlglot
from sqlglot import exp

from sc_core.values.queries.columns import RULES as COLUMN_RULES
from sc_core.values.queries.database import Database
from sc_core.values.queries.prose import end_of_query

#: From a query, SQLite's message and the schema, the texts that may be rid of that fault.
Rule = Callable[[str, str, Database], Iterator[str]]
MOST_FAULTS = 8
#: sqlglot reads about this much in 50 ms, and each rule has it read the query again.
LONGEST_QUERY = 10_000
DIALECTS = ("postgres", "mysql", "tsql", "oracle")
_SYNTAX = re.compile(r"near |unrecognized token|You can only execute|no such function")
_NUMBER = re.compile(r"\d+")
# It warns of each text that it cannot read, which here is most of them.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)


def guess(text: str, schema: Database) -> str | None:
    """A query that compiles, or None."""
    if len(text) > LONGEST_QUERY:
        return None
    query = text
    for _ in range(MOST_FAULTS):
        if (fault := schema.fault(query)) is None:
            return None if query == text else query
        if (changed := _without(fault, query, schema)) is None:
            return None
        query = changed
    return None


def _without(fault: str, query: str, schema: Database) -> str | None:
    for rule in RULES:
        try:
            for changed in rule(query, fault, schema):
                if schema.fault(changed) != fault:
                    return changed
        except (sqlglot.errors.SqlglotError, RecursionError):
            continue
    return None


def cut_what_follows(query: str, fault: str, schema: Database) -> Iterator[str]:
    """Remarks that are more than chatter, as when they go on to doubt the query."""
    if _SYNTAX.match(fault) and (end := end_of_query(query)) < len(query):
        yield query[:end]


def translate(query: str, fault: str, schema: Database) -> Iterator[str]:
    """From another dialect, as for TOP 1, ILIKE or CONCAT."""
    if not _SYNTAX.match(fault):
        return
    for dialect in DIALECTS:
        try:
            (tree,) = filter(None, sqlglot.parse(query, read=dialect))
            tree = tree.transform(_as_extreme)
            translated = tree.sql("sqlite", unsupported_level=sqlglot.ErrorLevel.RAISE)
        except (sqlglot.errors.SqlglotError, ValueError):
            continue
        is_readable = not _SYNTAX.match(schema.fault(translated) or "")
        if is_readable and set(_NUMBER.findall(translated)) <= set(_NUMBER.findall(query)):
            yield translated


def _as_extreme(node: exp.Expr) -> exp.Expr:
    """SQLite has no `< ALL (SELECT x ...)`, which is `< (SELECT MIN(x) ...)` given any rows."""
    if not (isinstance(node, exp.All | exp.Any) and node.arg_key == "expression"):
        return node
    select = node.this.unnest()
    is_less = isinstance(node.parent, exp.LT | exp.LTE)
    is_simple = isinstance(select, exp.Select) and len(select.selects) == 1
    if not (is_simple and (is_less or isinstance(node.parent, exp.GT | exp.GTE))):
        return node
    if select.find(exp.Group, exp.Limit, exp.AggFunc):
        return node
    extreme = exp.Min if is_less == isinstance(node, exp.All) else exp.Max
    return exp.Subquery(this=select.select(extreme(this=select.selects[0].unalias()), append=False))


RULES: list[Rule] = [cut_what_follows, translate, *COLUMN_RULES]
