"""Why a draft may be returned as it is. The user reads these."""

REASONS = {
    "none": "no edit made it pass",
    "unproven": "labels have not yet shown such a repair to be right",
    "late": "the search for a repair ran out of time",
    "unpromoted": "the corrector is not promoted, so it only suggests",
    "drops": "the repair would drop too much",
    "adds": "the repair would add too much",
    "garbles": "the repair would read badly",
    "unsure": "the repair was too unlikely",
    "facts": "the repair had a number, id, name or address that is not from this row",
    "alters": "the repair would change a value of the draft, or make one up",
    "remarks": "the text would pass only by a remark about the fault",
    "silences": "the repair would only silence the checker",
    "refuses": "the model refused or apologised, and gave no answer",
    "cut_off": "the text was cut off",
    "empty": "the model's answer was empty",
}
