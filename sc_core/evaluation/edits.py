"""Whether it pays to ask the user's model for edits to a long draft, before a whole retry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sc_core.base.digests import derive_seed
from sc_core.evaluation.paired import ROUNDING
from sc_core.evaluation.trials import Result, Trials
from sc_core.repair import policy as policies
from sc_core.repair.candidates import Costs, Trajectory
from sc_core.repair.loop import repair
from sc_core.repair.steps.retry import can_be_edited
from sc_core.settings.sections import CostSettings

#: Fewer long drafts show nothing. Each one costs two calls, and more would add little.
FEWEST_DRAFTS, MOST_DRAFTS = 10, 50
#: With no prices set, an output token counts as so many input tokens, as with most providers.
OUTPUT_WEIGHT = 4
#: Edits that fail cost a second call and its wait, so a smaller saving is not worth having.
LEAST_SAVING = 0.1


@dataclass(frozen=True)
class EditTrial:
    """The same drafts, asked for whole, and asked for edits with a whole retry to fall back on."""

    whole: Sequence[Result]
    edited: Sequence[Result]
    #: What the trial itself spent.
    costs: Costs

    def saving(self, cost: CostSettings) -> float:
        """The share of the retries' cost that edits save."""
        whole = _token_cost(self.whole, cost)
        return 1 - _token_cost(self.edited, cost) / whole if whole else 0.0

    def pays(self, cost: CostSettings) -> bool:
        gain = sum(each.value for each in self.edited) - sum(each.value for each in self.whole)
        return gain >= -ROUNDING and self.saving(cost) >= LEAST_SAVING


def try_edits(drafts: list[Trajectory], policy: policies.Policy) -> EditTrial:
    """On the long drafts that still fail after exact repairs. With too few, nothing is asked."""
    repair(drafts, replace(policy, steps=[policies.EXACT]))
    long = [
        each for each in drafts if policy.falls_short(each.answer.score) and can_be_edited(each)
    ]
    long.sort(key=lambda each: derive_seed(each.row.id, each.draft.text))
    trials = Trials(long[:MOST_DRAFTS] if len(long) >= FEWEST_DRAFTS else [], policy)
    return EditTrial(trials.results(("reask",)), trials.results(("edit",)), trials.costs)


def _token_cost(results: Sequence[Result], cost: CostSettings) -> float:
    prices: tuple[float, float] = (1, OUTPUT_WEIGHT)
    if cost.input_price is not None and cost.output_price is not None:
        prices = (cost.input_price, cost.output_price)
    return sum(prices[0] * each.input_tokens + prices[1] * each.output_tokens for each in results)
