"""The values `sql`, `terms` and `counts`, and the two checkers in examples/."""

import json
import runpy
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from support.project import ROOT

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Row
from sc_core.problems import build_problem
from sc_core.text import units

EXAMPLES = ROOT / "examples"
SCHEMA = "CREATE TABLE dog (id INT, name TEXT); CREATE TABLE cat (id INT);"


@pytest.fixture
def problem(make_settings):
    return lambda use, **options: build_problem(
        make_settings({"problem.kind": "custom", "problem.values": [{"use": use, **options}]})
    )


def judged(problem, text, **columns):
    row = Row(1, "Say", columns=columns)
    problem.check_scorable(row)
    (score,) = problem.judge([row], [text])
    return score.value, score.feedback


@pytest.mark.parametrize(
    ("query", "feedback"),
    [
        ("SELECT name FROM dog;", ""),
        ("-- why\n/* how */ with a as (values (1)) select * from a; -- done", ""),
        ("SELECT value FROM json_each('[1]')", ""),
        ("WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n) SELECT max(i) FROM n", ""),
        ("SELECT age FROM dog", "no such column: age"),
        ("SELECT id FROM dog, cat", "ambiguous column name: id"),
        ("SELECT 1; SELECT 2", "You can only execute one statement at a time."),
        ("", "incomplete input"),
        ("DELETE FROM dog", "write one read-only query"),
        ("WITH a AS (SELECT 1) INSERT INTO cat SELECT * FROM a", "write one read-only query"),
        ("PRAGMA writable_schema = 1", "write one read-only query"),
        ("VACUUM", "write one read-only query"),
        ("QUERY PLAN SELECT 1", "write one read-only query"),
    ],
)
def test_sql_passes_one_query_that_compiles(problem, query, feedback):
    assert judged(problem("sql"), query, Schema=SCHEMA) == (float(not feedback), feedback)


@pytest.mark.parametrize("statement", ["ATTACH '{}' AS other", "VACUUM INTO '{}'"])
def test_neither_a_query_nor_a_schema_reaches_a_file(problem, tmp_path, statement):
    statement = statement.format(tmp_path / "made.db")
    assert judged(problem("sql"), statement, schema=SCHEMA)[0] == 0
    with pytest.raises(ValueError, match="cannot load `schema`"):
        judged(problem("sql"), "SELECT 1", schema=SCHEMA + statement)
    assert not (tmp_path / "made.db").exists()


def test_sql_reads_a_dump_from_any_thread(problem):
    dump = (
        f"PRAGMA foreign_keys=OFF; BEGIN; {SCHEMA} INSERT INTO cat VALUES (1);"
        "CREATE TABLE sqlite_sequence(name,seq); COMMIT;"
    )
    sql = problem("sql", column="ddl")
    assert sql.target == 1 and judged(sql, "SELECT * FROM cat", ddl=dump) == (1, "")
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(judged, sql, "SELECT * FROM dog", ddl=dump).result() == (1, "")


def test_sql_stops_at_its_time_limit(problem, monkeypatch):
    endless = "CREATE VIEW v AS WITH n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i FROM n;"
    with pytest.raises(ValueError, match=r"over 0\.05 s"):
        judged(problem("sql", seconds=0.05), "", schema=f"{endless} SELECT max(i) FROM v")
    assert judged(problem("sql"), "SELECT 1", schema=SCHEMA)[0] == 1
    monkeypatch.setattr("sc_core.values.queries.database.Database.is_late", lambda self: True)
    assert "over 2 s to compile" in judged(problem("sql"), "SELECT 1", schema=SCHEMA)[1]


@pytest.mark.parametrize(
    ("use", "columns", "message"),
    [
        ("sql", {"ddl": SCHEMA}, r"has no `schema`.*its columns: ddl"),
        ("sql", {"schema": " "}, "is empty"),
        ("sql", {"schema": "dog(id, name)"}, 'near "dog": syntax error'),
        ("terms", {}, "has no `terms`"),
        ("terms", {"Terms": None}, "its `terms` cell is empty"),
        ("terms", {"terms": '{"a": "b"'}, "not valid JSON"),
        ("terms", {"terms": {"a": 1}}, "must be like"),
        ("terms", {"terms": ["a"], "lang": "German"}, "no lemmas for the language 'German'"),
        ("counts", {}, "has no `rules`"),
        ("counts", {"rules": [{"unit": "word", "most": 3}]}, "most: unknown key"),
        ("counts", {"rules": [{"unit": "word"}]}, "give one of"),
        ("counts", {"rules": [{"unit": "word", "at": 0, "text": "a"}]}, "counts from 1"),
        ("counts", {"rules": [{"unit": "sentence", "per": "word", "min": 1}]}, "larger unit"),
    ],
)
def test_a_row_that_cannot_be_judged_is_refused(problem, use, columns, message):
    with pytest.raises(ValueError, match=message):
        problem(use).check_scorable(Row(1, "Say", columns=columns))


def test_bad_options_are_refused_at_the_start(problem):
    with pytest.raises(SelfcorrectError, match="terms: simplemma has no lemmas"):
        problem("terms", language="xx")
    with pytest.raises(SelfcorrectError, match=r"counts: .*`min` must not be above"):
        problem("counts", rules=[{"unit": "word", "min": 3, "max": 2}])


def test_terms_match_as_written_or_as_lemmas(problem):
    glossary = {"mouse": "mouse", "area": "Work Area"}
    fault = 'use "mouse" for "mouse"'
    terms = problem("terms")
    assert judged(terms, "Mice in the work  area", terms=glossary, lang="en-GB") == (1, "")
    assert judged(terms, "Mice in the work area", terms=json.dumps(glossary)) == (0.5, fault)
    assert judged(terms, "", terms=["Tür", "門"]) == (0, 'use "Tür"; use "門"')
    assert judged(terms, "Haustu\u0308r", terms="Tür") == judged(terms, "", terms={}) == (1, "")
    assert judged(problem("terms", language="none"), "門", terms=["門"], lang="zh") == (1, "")


@pytest.mark.parametrize(
    ("unit", "text", "expected"),
    [
        ("word", "Don't pay 1,000.5 — well-known,ok?", "Don't|pay|1,000.5|well-known|ok"),
        ("word", "Don't pay 1,000.5 - well-known,ok?", "Don't|pay|1,000.5|well-known|ok"),
        ("word", "नमस्ते दुनिया, 你好abc", "नमस्ते|दुनिया|你|好|abc"),
        ("sentence", 'Dr. J. Li left. "Why?" she said. No', 'Dr. J. Li left.|"Why?" she said.|No'),
        ("sentence", "好。是吗？ठीक है। 1.5 m", "好。|是吗？|ठीक है।|1.5 m"),
        ("sentence", "Title\n\n1. One.\n2. Two.", "Title|1. One.|2. Two."),
        ("paragraph", "a\nb\r\n \r\nc\n\n", "a\nb|c"),
        ("character", " e\u0301 a\n", "e\u0301| |a"),
    ],
)
def test_units_are_cut_as_a_reader_would(unit, text, expected):
    assert units.CUT[unit](text) == expected.split("|")


@pytest.mark.parametrize(
    ("rule", "feedback"),
    [
        ({"exactly": 7}, ""),
        ({"exactly": 5}, "has 7 words, needs 5 (2 too many)"),
        ({"per": "sentence", "min": 4}, "sentence 2 has 3 words, needs at least 4 (1 too few)"),
        ({"at": 2, "text": "rich"}, 'word 2 must be "rich", not "poor"'),
        ({"at": 9, "text": "rich"}, 'word 9 must be "rich", but there is none'),
        ({"at": 1, "text": "man"}, 'word 1 must be "man", not "The" ("man" is word 3)'),
        ({"text": "the", "max": 1}, 'has "the" 2 times, needs at most 1 (1 too many)'),
        ({"text": "poor man", "exactly": 1}, ""),
        ({"per": "sentence", "at": 1, "text": "the"}, ""),
        (
            {"per": "sentence", "at": -1, "text": ["sang", "hid"]},
            'in sentence 2, the last word must be "hid", not "ran"',
        ),
        ({"per": "sentence", "at": -1, "text": ["sang"]}, "has 2 sentences, needs 1 (1 too many)"),
    ],
)
def test_counts_say_what_is_wanted_and_what_is_there(problem, rule, feedback):
    text, rules = "The poor man sang. The dog ran!", [{"unit": "word", **rule}]
    value, given = judged(problem("counts", rules=rules), text)
    assert given == feedback and (value == 1) == (not feedback)
    assert judged(problem("counts"), text, rules=json.dumps(rules)) == (value, given)


def test_counts_give_more_as_a_text_comes_nearer(problem):
    rules = [{"unit": "word", "exactly": 4}, {"unit": "word", "at": 3, "text": "x"}]
    counts = problem("counts", rules=rules)
    texts = ["", "a", "a a a", "x a a", "a x a", "a a x", "a a x a"]
    values = [judged(counts, text)[0] for text in texts]
    assert values == sorted(set(values)) and values[-2:] == [pytest.approx((0.8 * 0.8 + 1) / 2), 1]


def test_the_commongen_checker_names_each_missing_word():
    covers = runpy.run_path(str(EXAMPLES / "commongen_checks.py"))["covers"]
    forms = {"ride_V": ["ride", "rode"], "dog_N": ["dog", "dogs"]}
    assert covers("Dogs rode.", forms) == (1, "")
    assert covers("A dog's rider.", forms) == (0.5, 'add the word "ride"')


ENGLISH = "the weather is lovely this morning and we are walking through the park"
INSTRUCTIONS = [
    ("capital_word_frequency", ("less than", 2), "A b", "A BIG b", '"A", "BIG"'),
    ("english_capital", (), ENGLISH.upper(), "THE end", '"end"'),
    ("english_lowercase", (), ENGLISH, "The end", '"The"'),
    ("repeat_prompt", ("Say hi.",), "say hi. Hi", "Hi", 'start with "Say hi."'),
    ("two_responses", (), "a ****** b", "a ****** a", "same response"),
    ("number_placeholders", (2,), "[a] [b]", "[a]", "1 too few"),
    ("postscript", ("P.S.",), "a\np. s. b", "a", '"P.S."'),
    ("constrained_response", (), "My answer is no.", "No.", "My answer is yes."),
    ("json_format", (), "```json\n[1]\n```", "[1] ok", 'at "ok"'),
    ("multiple_sections", ("Part", 2), "Part 1 a Part 2", "Part 1 Part", "has 1"),
    ("number_bullet_lists", (2,), "* a\n- b\n**c**", "* a", "1 too few"),
    ("number_highlighted_sections", (2,), "*a* **b**", "*a* * *", "has 1"),
    ("title", (), "<<a>>", "<< >>", "add a title"),
    ("existence", (["cat", "dog"],), "Cats dog", "cat", '"dog"'),
    ("forbidden_words", (["cat"],), "cats", "a Cat", '"Cat"'),
    ("frequency", ("cat", "at least", 2), "cat Cats", "cat", "needs at least 2"),
    ("letter_frequency", ("t", "less than", 2), "at", "That", "needs at most 1"),
    ("response_language", ("de",), "Das Wetter ist heute sehr schön", ENGLISH, '"en", needs "de"'),
    ("nth_paragraph_first_word", (2, 2, "so"), 'a\n\n"So, b', "a\n\nb", '"so", not "b"'),
    ("number_paragraphs", (2,), "a\n***\nb", "a\n\nb", "1 too few"),
    ("number_sentences", ("less than", 2), "One.", "One. Two.", "has 2 sentences"),
    ("number_words", ("at least", 3), "a b c", "a b", "has 2 words"),
    ("no_comma", (), "a b", "a, b", '"a,"'),
    ("end_checker", ("Bye.",), '"So bye."', "Bye. Now", 'end with "Bye."'),
    ("quotation", (), '"a"', '"a', "must end"),
]


@pytest.mark.parametrize(("kind", "arguments", "good", "bad", "told"), INSTRUCTIONS)
def test_each_ifeval_instruction(kind, arguments, good, bad, told):
    checks = runpy.run_path(str(EXAMPLES / "ifeval_checks.py"))["CHECKS"]
    (check,) = [check for name, check in checks.items() if name.endswith(f":{kind}")]
    credit, feedback = check(bad, *arguments)
    assert check(good, *arguments) == (1, "") and 0 <= credit < 1 and told in feedback


def test_a_runaway_regex_ends_and_lets_other_threads_run(problem):
    runaway = problem("regex", pattern="(a|aa)+b", seconds=0.3)
    with ThreadPoolExecutor() as pool:
        judging = pool.submit(runaway.judge, [Row(1, "Say")], ["a" * 99 + "cb"])
        turns = 0
        while not wait([judging], timeout=0.001).done:
            turns += 1
    assert "regex checker took over 0.3 s" in judging.result()[0].error
    assert turns > 10
