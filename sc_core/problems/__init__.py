"""Problems: what a row is, and what a text is worth."""

from sc_core.base.plugins import choose
from sc_core.problems.base import Problem
from sc_core.settings.sections import Settings

BUILT_IN = {
    "lexical": "sc_core.problems.lexical.problem:LexicalProblem",
    "math": "sc_core.problems.math.problem:MathProblem",
    "toxicity": "sc_core.problems.toxicity:ToxicityProblem",
    "rewrite": "sc_core.problems.rewrite:RewriteProblem",
    "custom": "sc_core.problems.custom:CustomProblem",
    "request": "sc_core.problems.custom:RequestProblem",
}


def build_problem(settings: Settings) -> Problem:
    kind = choose(settings.problem.kind, BUILT_IN, Problem, settings.folder, "problem.kind")
    problem: Problem = kind(settings)
    return problem
