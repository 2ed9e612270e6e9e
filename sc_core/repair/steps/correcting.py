"""What no corrector may do: end a cut-off text, or bring in a fact from elsewhere."""

import re

from sc_core.data.records import prompt_text
from sc_core.repair.candidates import Candidate, Trajectory
from sc_core.repair.policy import CORRECT, Policy

_JSON_START = re.compile(r"\s*(?:```\w*\s*)?[{\[]")
#: A string, whole or not, or a bracket.
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|[{}\[\]]', re.DOTALL)


def may_correct(policy: Policy, trajectory: Trajectory) -> bool:
    text = trajectory.current
    if (CORRECT, text.text) in trajectory.done:
        return False
    if not (policy.settings.inference.suggest or policy.trust.allows(CORRECT, text.score.feedback)):
        trajectory.objections["unproven"] += 1
        return False
    if not policy.is_strict or policy.tools.problem.continues_prompt:
        return True
    if text.cut_off or _is_unfinished_json(text.text):
        trajectory.objections["cut_off"] += 1
        return False
    return True


def borrows_a_fact(policy: Policy, trajectory: Trajectory, candidate: Candidate) -> bool:
    # Its dictionary is slow to import, and exact repairs need none.
    from sc_core.repair.facts import foreign_facts, foreign_identifiers

    row, earlier = trajectory.row, candidate.ancestors()
    own = [prompt_text(row.conversation or row.prompt)]
    # Each of these has been through this check, or comes from the row's own model.
    own += [each.text for each in earlier]
    own += [each.score.feedback for each in earlier if each.score.feedback]
    if policy.is_strict:
        return bool(foreign_facts(candidate.text, own))
    # A corrector of sampled drafts may have to work out a number, and a program is full of them.
    is_users_task = policy.settings.problem.kind == "custom"
    return is_users_task and bool(foreign_identifiers(candidate.text, own))


def _is_unfinished_json(text: str) -> bool:
    """A log need not say that a text was cut off, but brackets that stay open do."""
    if not _JSON_START.match(text):
        return False
    marks = [found[0] for found in _STRING_OR_BRACKET.findall(text)]
    return marks.count("{") + marks.count("[") > marks.count("}") + marks.count("]")
