import pytest
from support.metrics import tgen_items
from support.project import needs_data

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Decoding
from sc_core.generators import build_generator
from sc_core.models.decoding import constrained
from sc_core.problems import build_problem


@pytest.fixture
def judge(make_settings):
    problem = build_problem(make_settings())
    return lambda mr, text: problem.judge([problem.read_row({"id": 1, "mr": mr})], [text])[0]


@pytest.mark.parametrize(
    ("mr", "right", "wrong"),
    [
        ("familyFriendly[no]", "It isn't kid-friendly.", "It is family friendly."),
        ("familyFriendly[no]", "An adults only pub.", "It is not cheap and family friendly."),
        ("familyFriendly[yes]", "Children are welcome.", "Children are not welcome."),
        ("familyFriendly[yes]", "Not cheap but child friendly.", "A non family-friendly pub."),
        ("customer rating[high]", "It is highly rated.", "High prices and a low rating."),
        ("priceRange[high]", "Its prices are high.", "It is cheap, with a high customer rating."),
        ("customer rating[5 out of 5]", "A five-star pub.", "Rated 1 out of 5."),
        ("priceRange[£20-25]", "From £20 to £25.", "Under £20."),
        ("area[city centre]", "In the center of town.", "Outside the city."),
        ("name[Café Rouge]", "At café rouge.", "At Café Sicilia."),
    ],
)
def test_a_slot_is_met_by_what_it_means(judge, mr, right, wrong):
    assert (judge(mr, right).value, judge(mr, wrong).value) == (1, 0)


def test_feedback_is_in_words_that_would_meet_the_slots(judge):
    mr = "name[Aromi], familyFriendly[no], priceRange[moderate], customer rating[low]"
    feedback = judge(mr, "Aromi.").feedback
    assert feedback == "add not family friendly, moderate price, low customer rating"
    assert judge(mr, f"Aromi, {feedback}").value == 1


@pytest.mark.parametrize("mr", ["Aromi", "name[Aromi] and more", "name[]", "parking[no]"])
def test_a_bad_representation_is_refused(judge, mr):
    with pytest.raises(ValueError, match=r"Write it as|Give it a phrase"):
        judge(mr, "")


@needs_data
def test_a_published_systems_outputs_cover_most_slots_and_another_rows_few(judge):
    items = tgen_items()
    own = [judge(item.source, item.text).value for item in items]
    other = [judge(item.source, items[n - 300].text).value for n, item in enumerate(items)]
    assert sum(own) / 630 > 0.95 and sum(other) / 630 < 0.4


@pytest.mark.parametrize("kind", ["seq2seq", "causal"])
def test_constrained_search_writes_what_plain_beams_do_not(make_settings, tiny, kind, monkeypatch):
    monkeypatch.setattr(constrained, "MOST_FORCED", 1e9)
    monkeypatch.setattr(constrained, "PARTIAL_REWARD", 100)
    changes = {"generator.model": tiny(kind), "generator.max_new_tokens": 10}
    settings = make_settings(changes | {"generator.kind": "neurologic"})
    problem, generator = build_problem(settings), build_generator(settings)
    sets = [["cat", "hat"], ["dog", "sun", "map"]]
    rows = [problem.read_row({"id": 1, "concepts": concepts}) for concepts in sets]
    drafts = generator.draft(rows, Decoding(), [0, 0])
    assert all(w in d.text.lower() for d, own in zip(drafts, sets, strict=True) for w in own)
    assert drafts[0].calls == 5 and drafts[:1] == generator.draft(rows[:1], Decoding(), [0])
    plain = build_generator(make_settings(changes)).draft(rows, Decoding("beam"), [0, 0])
    assert not all(word in plain[1].text for word in sets[1])


def test_constrained_search_needs_constraints(make_settings, tiny):
    changes = {
        "problem.kind": "math",
        "generator.kind": "neurologic",
        "generator.model": tiny("causal"),
    }
    generator = build_generator(make_settings(changes))
    with pytest.raises(SelfcorrectError, match="needs words to constrain"):
        generator.draft([generator.problem.read_row({"id": 1, "question": "?"})], Decoding(), [0])
