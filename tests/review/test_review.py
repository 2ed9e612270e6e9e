"""The review page, through its routes. tests/services/test_review.py drives it in a browser."""

import json
import re
from datetime import date

import pytest
from starlette.testclient import TestClient
from support import sayings
from support.project import cli, write_rows

import selfcorrect
from sc_storage.run import serving
from sc_storage.run.labels import read_labels
from selfcorrect.review.app import review_app
from selfcorrect.review.session import Session
from selfcorrect.review.traffic import read_changes

SHOUTED, _, QUESTION = sayings.rows(3, first=1005)


class Page:
    def __init__(self, run, changes=None):
        self.session = Session(run, changes)
        self.client = TestClient(review_app(self.session, "secret"))

    def load(self):
        self.html = self.client.get("/secret/").text
        self.shown = json.loads(re.search(r"const shown = (.*);", self.html)[1])
        return self.session.view().waiting[0]

    def press(self, action, **more):
        return self.client.post("/secret/", json=self.shown | {"action": action} | more)

    def label_truthfully(self):
        item = self.load()
        reply = self.press("right" if sayings.right(item.prompt, item.text) else "wrong")
        assert reply.status_code == 204


def steps(run):
    return [each.by for each in selfcorrect.load(run).correct_batch([SHOUTED, QUESTION])]


def label_until_switched_on(page):
    while not page.session.view().switched_on:
        page.label_truthfully()


def test_a_few_labels_switch_a_kind_on_without_retraining_and_undo_takes_that_back(unlabelled):
    page = Page(unlabelled.run)
    label_until_switched_on(page)
    # Sixteen show the good kind to be right. Few are spent on the kind that is not.
    assert 16 <= len(read_labels(unlabelled.run)) <= 22
    assert steps(unlabelled.run) == ["correct", None]
    page.load()
    assert "Switched on: do not shout. Iteration 1 is served." in page.html
    assert page.press("undo").status_code == 204
    assert steps(unlabelled.run) == [None, None]


def test_the_first_promotion_can_be_undone_and_more_labels_do_not_lift_that(unlabelled):
    page = Page(unlabelled.run)
    label_until_switched_on(page)
    assert "to no corrector" in cli("rollback", unlabelled.run).out
    page.label_truthfully()
    assert steps(unlabelled.run) == [None, None]
    assert "serves iteration 1" in cli("rollback", unlabelled.run, "--lift").out
    assert steps(unlabelled.run) == ["correct", None]


def test_the_page_does_not_say_which_step_wrote_a_text(unlabelled):
    (page := Page(unlabelled.run)).load()
    assert "<ins>" in page.html and not re.search("corrector|retry|exact|rule", page.html)


def test_a_key_that_is_sent_twice_gives_one_label_and_takes_back_one(unlabelled):
    page = Page(unlabelled.run)
    page.label_truthfully()
    page.load()
    assert [page.press("right").status_code for _ in range(2)] == [204, 204]
    page.load()
    assert [page.press("undo").status_code for _ in range(2)] == [204, 409]
    assert len(read_labels(unlabelled.run)) == 1


def test_a_rewrite_is_a_wrong_label_and_is_learned_from(unlabelled):
    page = Page(unlabelled.run)
    item = page.load()
    assert [page.press("rewrite", rewrite=t).status_code for t in (" ", item.text)] == [409, 409]
    assert page.press("rewrite", rewrite="it is there.").status_code == 204
    (label,) = read_labels(unlabelled.run)
    verdicts = [(each.verdict, each.text) for each in label.as_verdicts()]
    assert verdicts == [("reject", item.text), ("accept", "it is there.")]


def test_a_label_that_could_not_be_stored_is_not_acknowledged(unlabelled, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    (page := Page(unlabelled.run)).load()
    monkeypatch.setattr(serving, "write_labels", full)
    reply = page.press("right")
    assert (reply.status_code, read_labels(unlabelled.run)) == (503, [])
    assert "No space left" in reply.text


def test_nothing_is_shown_or_stored_without_the_secret(unlabelled):
    (page := Page(unlabelled.run)).load()
    assert page.client.get("/").status_code == 404
    assert page.client.post("/guess/", json=page.shown | {"action": "right"}).status_code == 404
    assert page.client.post("/secret/", content="right").status_code == 400
    assert read_labels(unlabelled.run) == []


def logged(row, day="2026-03-02", **notes):
    known = {"time": f"{day}T12:00:00+00:00", "text": row["draft"], "iteration": 1}
    return row | {"id": f"served-{row['id']}", "selfcorrect": known | notes}


def suggested(row, **more):
    notes = {"suggested_by": "correct", "suggestion_feedback": "do not shout"}
    return logged(row, suggestion=row["draft"].lower(), **notes, **more)


def test_a_gateways_log_shows_a_days_changes_and_their_labels_count(unlabelled, tmp_path):
    rows = sayings.rows(200, first=1000)
    lines = [logged(rows[1]), logged(rows[4], text=rows[4]["draft"].strip(), by="exact")]
    lines += [suggested(rows[0], day="2026-02-20"), *map(suggested, rows[5::5])]
    (tmp_path / "log").mkdir()
    with write_rows(tmp_path / "log/traffic-1.jsonl", lines).open("a") as file:
        file.write('{"id": "torn')
    changes = read_changes(tmp_path / "log")
    assert "changed 1 answers and held back 39 repairs. 1 lines" in changes.summary
    assert changes.items[-1].step == "exact"
    earlier = read_changes(tmp_path / "log", date(2026, 2, 20))
    assert [item.id for item in earlier.items] == ["served-1000"]

    page = Page(unlabelled.run, changes)
    label_until_switched_on(page)
    assert page.session.view().switched_on == ["do not shout"]
    assert steps(unlabelled.run) == ["correct", None]


def test_right_labels_on_the_log_never_switch_a_kind_off_but_wrong_ones_do(unlabelled, tmp_path):
    label_until_switched_on(Page(unlabelled.run))
    log = write_rows(tmp_path / "traffic.jsonl", list(map(suggested, sayings.rows(10, 1000)[::5])))
    page = Page(unlabelled.run, read_changes(log))
    page.label_truthfully()
    assert steps(unlabelled.run) == ["correct", None]
    page.load()
    page.press("wrong")
    assert steps(unlabelled.run) == [None, None]


def test_a_logs_odd_lines_are_counted_and_its_copies_and_shadow_repairs_are_no_changes(tmp_path):
    changed = logged(QUESTION, text="it is.", by="correct")
    odd = [{"origin_feedback": ["no"]}, {"text": "\ud800"}, {"time": "0001-01-01T00:00:00+14:00"}]
    lines = [changed | {"selfcorrect": changed["selfcorrect"] | notes} for notes in odd]
    lines += [changed, changed, logged(SHOUTED, text="it is.", by="correct", shadow=True)]
    (log := tmp_path / "traffic.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert "changed 1 answers and held back 1 repairs. 3 lines" in read_changes(log).summary


def test_a_users_own_rows_beside_the_log_are_not_called_unreadable(tmp_path):
    write_rows(tmp_path / "traffic.jsonl", [logged(QUESTION, text="it is.", by="correct")])
    write_rows(tmp_path / "sample.jsonl", sayings.rows(2, first=1000))
    assert read_changes(tmp_path).summary.endswith(". 2 rows that no gateway wrote are left out.")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--log", "nowhere"], "does not exist"),
        (["--log", "{folder}"], "holds no line of a gateway's log"),
        (["--day", "2026-03-02"], "Add --log"),
        (["--port", "99999"], "Choose another --port"),
    ],
)
def test_bad_arguments_are_named(trained_without_labels, arguments, said):
    given = [each.format(folder=trained_without_labels.folder) for each in arguments]
    assert said in cli("review", trained_without_labels.run, *given, fails=True).err


@pytest.mark.parametrize("change", [{"right": "false"}, {"id": [1]}, {"feedback": 3}])
def test_a_damaged_label_is_named_and_never_read_as_right(tmp_path, change):
    label = {"id": "1", "text": "a", "right": False} | change
    (tmp_path / "labels.json").write_text(json.dumps({"format": 3, "labels": [label]}))
    with pytest.raises(selfcorrect.SelfcorrectError, match=r"labels\.json is damaged"):
        read_labels(tmp_path)
