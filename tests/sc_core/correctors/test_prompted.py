"""The `prompted` corrector: its examples, what it sends, and which replies count as repairs."""

import json

import pytest
from support.mock_server import answer, asked, choice, in_turn, refusal
from support.refunds import ACCOUNTS, CHECKS, facts_in, facts_in_files, note, refunds
from support.refunds import asked as task

from sc_core.base.errors import SelfcorrectError
from sc_core.correctors import build_corrector
from sc_core.correctors.prompted.examples import worked_example
from sc_core.correctors.prompted.wording import BUILT_IN_EXAMPLES
from sc_core.data.records import Completion, Decoding, Example, Request, Row
from sc_core.problems import build_problem
from sc_core.repair.policy import CORRECT, Policy
from sc_core.repair.tools import Tools
from selfcorrect.api.loaded import begin, finish

WRONG_WORD = 'write "refund" for "payback"'
NO_ACCOUNT = "the note must give the account number"
PROMPT = task("Zed Young", "sofa") + " His account is 11112222."
DRAFT, FIXED = (note("Zed Young", "sofa", "11112222", word) for word in ("payback", "refund"))


def pairs(source="retries"):
    found = []
    for row in refunds():
        feedback = WRONG_WORD if "payback" in row["draft"] else NO_ACCOUNT
        better = row.get("retry", row["draft"])
        found.append(Example(row["prompt"], row["draft"], feedback, better, source))
    return found


@pytest.fixture
def learned(make_settings, server, tmp_path):
    (tmp_path / "checks.py").write_text(CHECKS)

    def learn(examples, changes=None):
        own = {"problem.kind": "custom", "problem.value": "checks.py:score", "loop.feedback": True}
        own |= {"corrector.kind": "prompted", "corrector.model": "m"}
        corrector = build_corrector(
            make_settings(own | {"corrector.base_url": server.url} | (changes or {}))
        )
        corrector.prepare(pairs())
        corrector.learn(examples, 1.0, 0)
        return corrector

    return learn


def repaired(corrector, draft=DRAFT):
    policy = Policy([CORRECT], Tools(build_problem(corrector.settings), corrector))
    (trajectory,) = begin([Row(1, PROMPT, draft=draft)], [Completion(draft)], policy)
    return trajectory, finish([trajectory], policy)


def test_it_is_shown_examples_of_the_fault_without_their_facts(learned, server, tmp_path):
    corrector = learned(pairs())
    server.script = in_turn(answer(choice(f"Here is the corrected text: {FIXED}")))
    trajectory, counts = repaired(corrector)
    assert trajectory.answer.text == FIXED and counts["corrector_calls"] == 1
    (request,) = server.requests
    *before, own = (message["content"] for message in request["messages"])
    assert all(text in own for text in (PROMPT, DRAFT, WRONG_WORD))
    assert before[-1] == "Dear XX2 XX3, your refund for the rug was sent to account XX4."
    assert not facts_in(json.dumps(request))
    (folder := tmp_path / "saved").mkdir()
    corrector.save(folder)
    assert not facts_in_files(folder)


def test_only_the_changed_sentence_is_kept_and_a_rare_word_is_hidden():
    worse = "You are well. The ointment is is ready. You are done."
    pair = Example("", worse, "a word is twice", worse.replace("is is", "is"), "retries")
    vocabulary = {"you", "are", "well", "the", "is", "ready", "done", "a", "word", "twice"}
    example = worked_example(pair, vocabulary)
    assert (example.worse, example.better) == ("The XX1 is is ready.", "The XX1 is ready.")


def test_real_pairs_come_before_made_ones_and_guesses_are_never_shown(learned):
    fixed = {
        "repairs": "Your refund was sent.",
        "corruptions": "The refund for the desk was sent to your account.",
        "retries": "For the lamp, your refund.",
        "verdicts": "Was the chair sent to your refund account for the rug?",
    }
    corrector = learned(
        [
            Example("", text.replace("refund", "payback"), WRONG_WORD, text, source)
            for source, text in fixed.items()
        ]
    )
    shown = corrector.examples_for(Request("", DRAFT, WRONG_WORD))
    assert [each.better for each in shown] == list(fixed.values())[:0:-1]
    assert corrector.examples_for(Request("", DRAFT, "too many commas")) == BUILT_IN_EXAMPLES


def test_a_resumed_corrector_learns_as_an_unbroken_one(learned, tmp_path):
    first, rest = pairs()[:5], pairs()[5:]
    learned(first).save(tmp_path)
    resumed = build_corrector(learned([]).settings)
    resumed.resume(tmp_path)
    resumed.learn(rest, 1.0, 0)
    assert resumed.examples == learned(pairs()).examples != learned(first).examples


@pytest.mark.parametrize(
    "reply, count",
    [
        (choice(FIXED.replace("Zed Young", "XX2 XX3")), "dropped_copied_example"),
        (choice(FIXED.replace("sofa", "rug")), "dropped_copied_example"),
        (choice(FIXED.replace("11112222", ACCOUNTS[0])), "declined_facts"),
        (choice(FIXED, reason="length"), "dropped_too_long"),
        (
            choice(f'{DRAFT.replace("payback", "money")} (I avoided the word "refund".)'),
            "declined_remarks",
        ),
        (choice(f"{FIXED} // @ts-ignore"), "declined_silences"),
        (choice("I cannot help with account 11112222."), "declined_refuses"),
        (choice("For account 11112222."), "declined_drops"),
    ],
)
def test_a_reply_that_passes_and_is_no_repair_is_declined(learned, server, reply, count):
    server.script = in_turn(answer(reply))
    trajectory, counts = repaired(learned(pairs()))
    assert trajectory.answer is trajectory.draft and counts[count]
    assert len(server.requests) <= 2


def test_a_second_try_is_sampled_and_starts_from_the_draft(learned, server):
    server.script = in_turn(answer(choice(f"{FIXED} // @ts-ignore")), answer(choice(FIXED)))
    trajectory, _ = repaired(learned(pairs()))
    first, second = server.requests
    assert trajectory.answer.text == FIXED and asked(first) == asked(second)
    assert first["temperature"] == 0 < second["temperature"]


def test_a_draft_that_the_model_could_not_finish_is_not_sent(learned, server):
    _, counts = repaired(learned([], {"corrector.max_new_tokens": 5}))
    assert counts["dropped_too_long"] == 1 and not server.requests


def test_the_key_comes_from_the_environment_and_goes_to_no_other_server(
    learned, server, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-this-server")
    monkeypatch.setenv("CHEAP_KEY", "secret")
    request = [Request(PROMPT, DRAFT, WRONG_WORD)]
    learned([]).correct(request, Decoding())
    corrector = learned([], {"corrector.api_key_env": "CHEAP_KEY"})
    corrector.correct(request, Decoding())
    assert server.keys == ["Bearer none", "Bearer secret"]
    assert "secret" not in corrector.settings.model_dump_json()
    server.script = in_turn(refusal(401))
    with pytest.raises(SelfcorrectError, match=r"\$CHEAP_KEY"):
        corrector.correct(request, Decoding())


def test_a_local_model_is_asked_with_no_server(learned, server, tiny):
    changes = {"corrector.base_url": None, "corrector.model": tiny("llama")}
    corrector = learned([], changes | {"corrector.max_new_tokens": 8})
    (made,) = corrector.correct([Request("", "cat", "dog")], Decoding("branch"))
    assert made.calls == 1 and made.tokens > 0 and not server.requests


@pytest.mark.parametrize(
    "changes, key",
    [
        ({"corrector.kind": "prompted"}, "corrector.model"),
        ({"corrector.kind": "patch", "corrector.base_url": "http://h/v1"}, "corrector.base_url"),
    ],
)
def test_settings_that_cannot_work_are_refused(make_settings, changes, key):
    with pytest.raises(SelfcorrectError, match=key):
        make_settings(changes)


def test_for_a_swap_the_model_first_names_the_word_and_that_line_is_dropped(learned, server):
    corrector = learned([])
    draft, fixed = "Der Bericht ist leer.", "Der Report ist leer."
    server.script = in_turn(answer(choice(f'"Report" replaces "Bericht"\n{fixed}')))
    (made,) = corrector.correct([Request("", draft, 'use "Report" for "report"')], Decoding())
    *shown, own = (message["content"] for message in server.requests[0]["messages"])
    assert made.text == fixed and own.endswith('contains "Report".')
    assert any(text.startswith('"Account" replaces "Kontos"\n') for text in shown)


def test_a_corruption_whose_change_would_be_hidden_makes_no_example():
    worse, better = "The following are in the list.", "The following gizmos are in the list."
    vocabulary = {"the", "following", "are", "in", "list", "add", "it"}
    assert worked_example(Example("", worse, "add it", better, "retries"), vocabulary)
    assert not worked_example(Example("", worse, "add it", better, "corruptions"), vocabulary)


def test_a_local_model_rewrites_in_8_bits_and_stops_when_it_rambles(learned, tiny):
    corrector = learned([], {"corrector.base_url": None, "corrector.model": tiny("llama")})
    (made,) = corrector.correct([Request("", "cat", WRONG_WORD)], Decoding())
    assert "model" not in vars(corrector.model)  # That is the one in torch.
    assert 0 < made.tokens < 80


def test_a_first_line_that_only_looks_like_a_plan_is_kept(learned, server):
    fixed = "Fix: close the file\n\nIt stayed open."
    server.script = in_turn(answer(choice(fixed)))
    request = Request("", fixed.removeprefix("Fix: "), 'must start with "Fix: "')
    (made,) = learned([]).correct([request], Decoding())
    assert made.text == fixed


def test_in_float32_too_a_rewrite_that_rambles_stops_whatever_else_is_in_its_batch(learned, tiny):
    changes = {"corrector.base_url": None, "corrector.model": tiny("llama")}
    corrector = learned([], changes | {"compute.precision": "float32"})
    short, long = (Request("", text, WRONG_WORD) for text in ("cat", "the cat sat " * 6))
    (alone,) = corrector.correct([short], Decoding())
    assert 0 < alone.tokens < 80 and corrector.correct([short, long], Decoding())[0] == alone


def test_for_a_program_the_model_first_says_what_to_fix_and_that_line_is_dropped(learned, server):
    draft = "function one(): number {\n  return '1';\n}"
    fixed = draft.replace("'1'", "1")
    server.script = in_turn(answer(choice(f"Fix: drop the quotes.\n```ts\n{fixed}\n```")))
    (made,) = learned([]).correct([Request("", draft, "a string is no number")], Decoding())
    assert made.text == fixed
    assert server.requests[0]["messages"][2]["content"].startswith("Fix: ")
