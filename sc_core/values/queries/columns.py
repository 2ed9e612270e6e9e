"""Guesses at the column that a query means, made as small edits of its text."""

from collections.abc import Iterator
from dataclasses import dataclass

import sqlglot
from sqlglot import exp

from sc_core.values.queries.database import Database

AMBIGUOUS = "ambiguous column name: "
MISSING = "no such column: "


@dataclass(frozen=True)
class Source:
    """A table, or a query in its place, as one SELECT knows it."""

    #: Its alias, or else its name, as the query writes it.
    written: str
    alias: str
    table: str
    columns: frozenset[str]
    #: Whether an outer join may fill its columns with nulls.
    is_optional: bool


@dataclass(frozen=True)
class Use:
    """One place where the query names the faulty column."""

    column: exp.Column
    select: exp.Select
    sources: list[Source]

    @property
    def name(self) -> str:
        return self.column.name.lower()

    @property
    def owners(self) -> list[Source]:
        return [source for source in self.sources if self.name in source.columns]


#: The stretch of the query to replace, and its new text.
Edit = tuple[int, int, str]


def qualify_ambiguous(query: str, fault: str, schema: Database) -> Iterator[str]:
    """With a table that has it, where the join makes the column equal in all that do."""
    edits = []
    for use in _uses(query, fault, AMBIGUOUS, schema):
        if len(use.owners) < 2 or use.column.table:
            continue
        owner = _side_of_join(use) or _equal_owner(use)
        if owner is None:
            return
        edits.append(_qualified(use.column, owner.written))
    if edits:
        yield _edited(query, edits)


def requalify(query: str, fault: str, schema: Database) -> Iterator[str]:
    """A column under the wrong table gets the one that alone has it, or the alias of its own."""
    edits = []
    for use in _uses(query, fault, MISSING, schema):
        qualifier = use.column.table.lower()
        if not qualifier or any(owner.alias == qualifier for owner in use.owners):
            continue
        owners = [owner for owner in use.owners if owner.table == qualifier] or use.owners
        owner = owners[0] if len(owners) == 1 else _equal_owner(use)
        # If it names a table that the query left out, what is missing is a join.
        known = {name for source in use.sources for name in (source.alias, source.table)}
        is_left_out = qualifier in schema.tables.keys() - known
        if owner is None or is_left_out or _is_joined_for_it(use):
            return
        if _would_join_itself(use, owner) or _is_pinned(use, owner):
            return
        edits.append(_qualified(use.column, owner.written))
    if edits:
        yield _edited(query, edits)


RULES = [qualify_ambiguous, requalify]


def _uses(query: str, fault: str, message: str, schema: Database) -> Iterator[Use]:
    """Nothing, unless the fault begins with this message."""
    if not fault.startswith(message):
        return
    named = fault.removeprefix(message).lower()
    tree = sqlglot.parse_one(query, read="sqlite")
    tables = schema.tables | {cte.alias.lower(): _outputs(cte) for cte in tree.find_all(exp.CTE)}
    for column in tree.find_all(exp.Column):
        select = column.parent_select
        if select and ".".join(part.name for part in column.parts).lower() == named:
            yield Use(column, select, _sources(query, select, tables))


def _sources(query: str, select: exp.Select, tables: dict[str, frozenset[str]]) -> list[Source]:
    joins = select.args.get("joins") or []
    keeps_right = any(join.side in ("RIGHT", "FULL") for join in joins)
    sources = []
    for clause in filter(None, [select.args.get("from_"), *joins]):
        node = clause.this
        alias = node.args.get("alias")
        identifier = alias.this if alias else node.this
        if not (isinstance(identifier, exp.Identifier) and identifier.meta):
            continue
        table = node.name.lower() if isinstance(node, exp.Table) else ""
        side = clause.side if isinstance(clause, exp.Join) else ""
        sources.append(
            Source(
                written=query[slice(*_span(identifier))],
                alias=identifier.name.lower(),
                table=table,
                columns=tables.get(table, frozenset()) if table else _outputs(node),
                is_optional=side in ("LEFT", "FULL") or (keeps_right and side != "RIGHT"),
            )
        )
    return sources


def _outputs(node: exp.Expr) -> frozenset[str]:
    names = node.alias_column_names or getattr(node.this, "named_selects", [])
    return frozenset(name.lower() for name in names)


def _joined_pairs(use: Use) -> Iterator[tuple[exp.Column, exp.Column]]:
    """The columns that its SELECT holds equal."""
    for equal in use.select.find_all(exp.EQ):
        left, right = equal.this, equal.expression
        are_columns = isinstance(left, exp.Column) and isinstance(right, exp.Column)
        is_join = isinstance(equal.find_ancestor(exp.Join, exp.Where, exp.Or), exp.Join | exp.Where)
        if are_columns and is_join and equal.parent_select is use.select:
            yield left, right
            yield right, left


def _equal_owner(use: Use) -> Source | None:
    """If all the tables that have the column are joined on it, any will do but for outer joins."""
    pairs = _joined_pairs(use)
    tied = {a.table.lower() for a, b in pairs if a.name.lower() == b.name.lower() == use.name}
    aliases = {owner.alias for owner in use.owners}
    # A side with no table is given the other one by `_side_of_join`.
    if not (aliases <= tied or (len(aliases) == 2 and "" in tied)):
        return None
    # A count over an outer join is meant to be 0 where nothing was joined.
    is_counted = use.column.find_ancestor(exp.Count, exp.Is, exp.Select) is not use.select
    return min(use.owners, key=lambda owner: owner.is_optional != is_counted, default=None)


def _side_of_join(use: Use) -> Source | None:
    """In `ON id = id` and `ON id = a.id`, each side is a table of its own."""
    other = next((b for a, b in _joined_pairs(use) if a is use.column), None)
    if other is None or other.name.lower() != use.name or len(use.owners) != 2:
        return None
    if not other.table:
        return use.owners[use.column.arg_key != "this"]
    others = [owner for owner in use.owners if owner.alias != other.table.lower()]
    return others[0] if len(others) == 1 else None


def _is_joined_for_it(use: Use) -> bool:
    """A table that is joined for this column alone was meant to give one of its own."""
    qualifier = use.column.table.lower()
    source = next((each for each in use.sources if each.alias == qualifier), None)
    return source is not None and not any(
        column.name.lower() in source.columns
        and column.table.lower() in ("", qualifier)
        and column.find_ancestor(exp.Join, exp.Select) is use.select
        for column in use.select.find_all(exp.Column)
    )


def _would_join_itself(use: Use, owner: Source) -> bool:
    return any(a is use.column and b.table.lower() == owner.alias for a, b in _joined_pairs(use))


def _is_pinned(use: Use, owner: Source) -> bool:
    """In `SELECT b.name ... WHERE a.name = 'Kyle'`, b.name is someone else's name."""
    compared = (equal.this for equal in use.select.find_all(exp.EQ))
    return any(
        isinstance(column, exp.Column)
        and (column.table.lower(), column.name.lower()) == (owner.alias, use.name)
        and isinstance(column.parent and column.parent.expression, exp.Literal)
        for column in compared
    )


def _qualified(column: exp.Column, table: str) -> Edit:
    start, _ = _span(column.parts[0])
    end, _ = _span(column.this)
    return start, end, f"{table}."


def _span(identifier: exp.Expr) -> tuple[int, int]:
    if "start" not in identifier.meta:
        raise sqlglot.errors.SqlglotError("sqlglot kept no place for this name")
    return identifier.meta["start"], identifier.meta["end"] + 1


def _edited(query: str, edits: list[Edit]) -> str:
    for start, end, text in sorted(edits, reverse=True):
        query = query[:start] + text + query[end:]
    return query
