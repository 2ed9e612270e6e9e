"""Ship it or not: a policy against the plain retrying that it would replace."""

from collections.abc import Mapping

from sc_core.evaluation import Metrics
from sc_core.evaluation.costs import REQUESTS, Measured, spending
from sc_core.evaluation.trials import Policy
from sc_core.settings.sections import CostSettings

#: With fewer prompts whose drafts fall short, a bootstrap interval cannot be trusted.
MIN_PROMPTS = 30
#: "As good as" allows for losing this share of the failing drafts or, with no target, of the gain.
MARGIN = 0.1
SHIP, DO_NOT_SHIP, CANNOT_TELL = "ship", "do not ship", "cannot tell"
#: Whether each answer passes and is right. None: nothing could judge it.
Rights = Mapping[Policy, list[bool | None]]


def verdict(
    measured: Measured,
    ours: Policy,
    baseline: Policy | None,
    cost: CostSettings,
    training_money: float,
    rights: Rights | None = None,
) -> Metrics:
    """`rights`, where enough answers have one, count instead of the value that training saw."""
    found: Metrics = {"prompts": len(set(measured.ids)), "needed": MIN_PROMPTS}
    if baseline is None:
        return found | {"verdict": CANNOT_TELL, "why": "no rival"}
    if found["prompts"] < MIN_PROMPTS:
        return found | {"verdict": CANNOT_TELL, "why": "too few"}
    if "correct" not in ours:
        return found | {"verdict": DO_NOT_SHIP, "why": "unused"}
    measure, leads, margin = _leads(measured, ours, baseline, rights)
    lead, lead_interval = measured.mean(leads)
    costs = (spending(measured.results[policy], cost) for policy in (ours, baseline))
    saved, saved_interval = measured.mean([b - a for a, b in zip(*costs, strict=True)])
    assert lead_interval and saved_interval
    is_cheaper, scale = saved_interval[0] > 0, REQUESTS * measured.short_share
    if lead_interval[1] < 0:
        said, why = DO_NOT_SHIP, "worse"
    elif lead_interval[0] > 0:
        said, why = SHIP, "better"
    elif lead_interval[0] < -margin:
        said, why = CANNOT_TELL, "unclear"
    else:
        said, why = (SHIP, "cheaper") if is_cheaper else (DO_NOT_SHIP, "no cheaper")
    pays_back = said == SHIP and is_cheaper and cost.machine_price is not None
    return found | {
        "verdict": said,
        "why": why,
        "measure": measure,
        "lead": lead,
        "lead_interval": lead_interval,
        "saving": scale * saved,
        "saving_interval": [scale * end for end in saved_interval],
        "training_money": training_money if cost.machine_price is not None else None,
        "payback_requests": round(REQUESTS * training_money / (scale * saved))
        if pays_back
        else None,
    }


def _leads(
    measured: Measured, ours: Policy, baseline: Policy, rights: Rights | None
) -> tuple[str, list[float | None], float]:
    """What is compared, our lead in it on each tried draft, and the loss that is allowed for."""
    if rights:
        pairs = zip(rights[ours], rights[baseline], strict=True)
        leads: list[float | None] = [None if a is None or b is None else a - b for a, b in pairs]
        judged = {i for i, lead in zip(measured.ids, leads, strict=True) if lead is not None}
        if len(judged) >= MIN_PROMPTS:
            return "right", leads, MARGIN
    if measured.target is not None:
        reached = zip(measured.reached(ours), measured.reached(baseline), strict=True)
        return "at target", [a - b for a, b in reached], MARGIN
    a, b = ([each.value for each in measured.results[policy]] for policy in (ours, baseline))
    gain = (sum(b) - sum(measured.draft_values)) / len(b)
    return "value", [x - y for x, y in zip(a, b, strict=True)], MARGIN * gain
