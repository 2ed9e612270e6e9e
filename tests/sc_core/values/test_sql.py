"""The value `sql`: its verdicts, its exact repair and its guesses."""

import sqlite3
from contextlib import closing

import pytest

from sc_core.data.records import Row
from sc_core.problems import build_problem
from sc_core.provenance.fingerprint import Fingerprint
from selfcorrect.api.edited_value import edited_value

SCHEMA = """
CREATE TABLE pets (id INT, name TEXT, kind TEXT, owner_id INT);
CREATE TABLE owners (owner_id INT, name TEXT, town TEXT);
CREATE TABLE visits (pet INT, day TEXT);
"""
ROW = Row(1, "Which pets?", columns={"schema": SCHEMA})
JOINED = "FROM owners o JOIN pets p ON o.owner_id = p.owner_id"


@pytest.fixture
def settings(make_settings):
    return make_settings({"problem.kind": "custom", "problem.values": [{"use": "sql"}]})


@pytest.fixture
def problem(settings):
    return build_problem(settings)


def scored(problem, query, row=ROW):
    return problem.judge([row], [query])[0]


@pytest.mark.parametrize(
    ("query", "feedback"),
    [
        ('SELECT "nme" FROM pets', "no such column: nme"),
        ("SELECT name FROM pets WHERE \"knd\" = 'cat'", "no such column: knd"),
        ('SELECT id FROM pets WHERE "nme" > 3', "no such column: nme"),
        ('SELECT count("nme") FROM pets', "no such column: nme"),
        ('SELECT id FROM pets ORDER BY id, "nme"', "no such column: nme"),
        ('SELECT id FROM pets WHERE id IN (SELECT 1 WHERE "knd" = name)', "no such column: knd"),
        ('SELECT "name" AS "Pet name" FROM pets WHERE name = "Ada" ORDER BY "Pet name"', ""),
        ('SELECT 1 FROM pets WHERE kind IN ("cat", "dog") AND name NOT LIKE "A%"', ""),
        ('SELECT 1 FROM pets WHERE name BETWEEN "a" AND "b" OR "cat" = kind', ""),
        ('SELECT CASE kind WHEN "cat" THEN "yes" ELSE "no" END || " " FROM pets', ""),
        ('SELECT strftime("%Y", day), replace(day, "a", "b") FROM visits -- "nme"', ""),
        ("SELECT name FROM pets WHERE id = ? OR id = :id", ""),
        ("SELECT nme FROM pets WHERE id = ?", "no such column: nme"),
        ("DELETE FROM pets WHERE id = ?", "write one read-only query"),
        ("SELECT ?; DROP TABLE pets", "You can only execute one statement at a time."),
        ("```sql\nSELECT name FROM pets\n```", "remove the code fence"),
        ("```\nSELECT nme FROM pets\n```", "remove the code fence; no such column: nme"),
        ("Try:\n```sql\nSELECT 1\n```", "remove the code fence and the text around it"),
    ],
)
def test_verdicts(problem, query, feedback):
    score = scored(problem, query)
    assert (score.value, score.feedback) == (float(not feedback), feedback)


@pytest.mark.parametrize("step", [1, -1])
def test_a_schema_with_full_text_search(problem, step):
    with closing(sqlite3.connect(":memory:")) as source:
        source.executescript("CREATE VIRTUAL TABLE notes USING fts5(body); CREATE TABLE t (a)")
        statements = [sql for (sql,) in source.execute("SELECT sql FROM sqlite_master")]
    schema = ";\n".join([*statements[::step], "ALTER TABLE t ADD b", "ALTER TABLE t RENAME TO u"])
    row = Row(1, "Find it", columns={"schema": schema})
    query = "SELECT b, bm25(notes) FROM notes, u WHERE notes MATCH 'cat' ORDER BY rank"
    assert scored(problem, query, row).value == 1
    assert scored(problem, "INSERT INTO notes VALUES ('a')", row).value == 0


def test_scores_of_another_sqlite_are_those_of_another_value(settings, monkeypatch):
    before = Fingerprint(settings).of(["problem.values"])
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.99.0")
    assert Fingerprint(settings, before).of(["problem.values"]) != before
    assert edited_value(settings, before) is None
    unversioned = {"problem.values": [{"use": "sql", "weight": 1.0, "name": None}]}
    assert Fingerprint(settings, unversioned).of(["problem.values"]) == unversioned


@pytest.mark.parametrize(
    ("text", "fixes"),
    [
        ("Here it is:\n```sql\nSELECT 1;\n```\nIt lists one.", ["SELECT 1;"]),
        ("```SELECT\n1```", ["SELECT\n1"]),
        ("<think>Hm.</think>\nSELECT 1", ["SELECT 1"]),
        ("SQL: SELECT ';' FROM pets; This lists them.", ["SELECT ';' FROM pets;"]),
        ("Here it is:\nSELECT id FROM pets\n\nIt lists them.", ["SELECT id FROM pets"]),
        ("SELECT id FROM pets\n\\end{code}", ["SELECT id FROM pets"]),
        ("`SELECT 1`", ["SELECT 1"]),
        ("<sql>\nSELECT 1 < 2\n</sql>", ["SELECT 1 < 2"]),
        ("SELECT 1</s>", ["SELECT 1"]),
        ("SELECT 1 FROM pets WHERE id <Max (1", []),
        ("INSERT INTO visits\nSELECT id, name FROM pets", []),
        ("SELECT id FROM pets\n\nOrder by id NULL FIRST", []),
        ("SELECT id FROM pets\n\n# cats\nWHERE kind = 'cat'", []),
        ("SELECT id FROM pets WHERE name\n\nLike 'a%' AND nme = 3", []),
        ("SELECT 1\n\nName FROM pts", []),
        ("```sql\nSELECT id FROM pets\n```\nWHERE id = 3", []),
        ("```sql\nSELECT id FROM pets\n```\nAdd `LIMIT 3` to that.", []),
        ("```sql\nSELECT 1 LIMIT 3\n```\n`LIMIT 3` caps it.", ["SELECT 1 LIMIT 3"]),
        ("Sorry, my mistake. Here it is:\nselect 1", ["select 1"]),
        ("SELECT id FROM pets; Drop table pets", []),
        ("SELECT id FROM pets; Or else: SELECT 2", []),
        ("There is no age. For example:\nSELECT 1", []),
        ("```sql\nSELECT name FROM pets", []),
        ("```sql\nSELECT 1\n```\nThen:\n```sql\nSELECT 2\n```", []),
        ("I cannot tell from this schema. With an age column:\n```sql\nSELECT 1\n```", []),
    ],
)
def test_only_a_fence_and_chatter_come_off_exactly(problem, text, fixes):
    assert problem.fixes(ROW, text, scored(problem, text)) == fixes


@pytest.mark.parametrize(
    ("text", "guess"),
    [
        ("SELECT id FROM pets\n\\end{code}\nSorry, I'm not sure", "SELECT id FROM pets"),
        ("SELECT TOP 2 id FROM pets", "SELECT id FROM pets LIMIT 2"),
        (
            "SELECT id FROM pets WHERE id < ALL (SELECT pet FROM visits)",
            "SELECT id FROM pets WHERE id < (SELECT MIN(pet) FROM visits)",
        ),
        (f"select  `owner_id` {JOINED} -- é", f"select  o.`owner_id` {JOINED} -- é"),
        (f"```sql\nSELECT p.town, kind {JOINED}\n```", f"SELECT o.town, kind {JOINED}"),
        (f"SELECT pets.id {JOINED}", f"SELECT p.id {JOINED}"),
        (f"SELECT p.town {JOINED}", None),
        (
            "SELECT owner_id, count(owner_id) FROM owners o LEFT JOIN pets p "
            "ON owner_id = owner_id",
            "SELECT o.owner_id, count(p.owner_id) FROM owners o LEFT JOIN pets p "
            "ON o.owner_id = p.owner_id",
        ),
        (f"SELECT name {JOINED}", None),
        (f"SELECT p.town, kind {JOINED} WHERE o.town = 'Ghent'", None),
        ("SELECT count(visits.id) FROM pets", None),
        ("SELECT age FROM pets", None),
        ("SELECT id FROM pets; SELECT 2", None),
        ("SELECT id FROM pets WHERE id IN (SELECT pet FROM visits", None),
        ("SELECT " + "(" * 3000, None),
        ("Sorry, no.", None),
    ],
)
def test_guesses(problem, text, guess):
    assert problem.guesses(ROW, text, scored(problem, text)) == ([guess] if guess else [])
