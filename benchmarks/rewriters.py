"""The correctors that write a whole text, as `long_drafts.py` times them beside their peers."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sc_core.base.digests import derive_seed
from sc_core.correctors import build_corrector
from sc_core.correctors.prompted.wording import conversation, corrected_text
from sc_core.data.records import Decoding, Example, Request
from sc_core.models.decoding.search import Start
from sc_core.models.int8.model import Int8Model
from sc_core.models.training.schedule import rate_factor
from sc_core.settings.sections import Settings
from sc_storage.pool.database import open_pool

#: `causal` learns only enough to rewrite a draft in earnest, from pairs that are quick to learn.
STEPS, BATCH, LONGEST_PAIR = 24, 4, 900
PAIRS = """
    SELECT prompt, worse.text, pairs.feedback, better.text
    FROM pairs JOIN prompts USING (prompt_id)
    JOIN hypotheses worse ON worse.hypothesis_id = worse_id
    JOIN hypotheses better ON better.hypothesis_id = better_id
    WHERE length(prompt || worse.text || better.text) BETWEEN ? / 2 AND ?
    ORDER BY md5(worse_id || better_id) LIMIT ?
"""


@dataclass
class Rewriter:
    model: Int8Model
    #: The same weights, for the peers.
    folder: Path
    start: Callable[[Request], Start]
    #: From the new ids to the corrected text.
    text: Callable[[list[int], Request], str]


def causal(model, run, compute, folder):
    """It is kept in `folder`, and learns from the run's pairs only if it is not there yet."""
    is_there = (folder / "config.json").exists()
    section = {"model": str(folder) if is_there else model, "max_input_tokens": 1024}
    corrector = _corrector("causal", section | {"learning_rate": 1e-4}, compute)
    if not is_there:
        with open_pool(run) as pool:
            found = pool.execute(PAIRS, [LONGEST_PAIR, LONGEST_PAIR, STEPS * BATCH]).fetchall()
        for step in range(STEPS):
            batch = [Example(*pair) for pair in found[step::STEPS]]
            corrector.learn(batch, rate_factor(step, STEPS), derive_seed(step))
        corrector.export(folder)

    def start(request):
        ids, _ = corrector.encode_input(request.prompt, request.text, request.feedback)
        return corrector.start(ids, request, Decoding())

    def text(ids, _request):
        return corrector.tokens.decode(ids)

    return Rewriter(corrector.decoder(Decoding()), folder, start, text)


def prompted(model, compute):
    """With its built-in examples, which all prompts begin with."""
    corrector = _corrector("prompted", {"model": model}, compute)
    local: Any = corrector.model

    def start(request):
        ids, _ = local.encode_prompt(conversation(request, corrector.examples_for(request)))
        return Start(ids, draft=[*local.tokens.encode(request.text.strip()), local.tokens.ends[0]])

    def text(ids, request):
        shown = corrector.examples_for(request)
        return corrected_text(local.tokens.decode(ids), request.text, shown)

    return Rewriter(local.in_int8(start(Request("", "A", None)).input), local.folder, start, text)


def _corrector(kind, section, compute):
    given = {"problem": {"kind": "custom", "values": [{"use": "counts"}]}, "compute": compute}
    given |= {"corrector": {"kind": kind} | section, "loop": {"feedback": True}}
    return build_corrector(Settings.model_validate(given))
