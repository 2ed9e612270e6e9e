"""Which sources of pairs a run has. Those that only pair the pool's own texts are defined here."""

from typing import Literal

from sc_core.pairs.base import Source
from sc_core.pairs.corruptions.source import Corruptions
from sc_core.pairs.own import OwnSources
from sc_core.pairs.repairs import Repairs
from sc_core.pairs.retries import Retries
from sc_core.pairs.verdicts import Verdicts
from sc_core.settings.sections import Settings


class Siblings(Source):
    """The paper's pairs: any two texts of one prompt, of which one has the higher value."""

    name = "siblings"
    query = "siblings"
    drawn = "among_siblings"
    has_unread_tries = True


class Lineage(Source):
    """Only those siblings of which one was made from the other."""

    name = "lineage"
    query = "lineage"
    drawn = "among_children"
    has_unread_tries = True


class PassingDrafts(Source):
    """Each passing draft with itself, which teaches the corrector to leave a good text alone."""

    name = "passing_drafts"
    query = "passing_drafts"
    most_repeats = None


def choose_sources(settings: Settings) -> list[Source]:
    """The first can supply any number of pairs, and gets the draws that the others leave."""
    loop = settings.loop
    if loop.logs:
        own = [OwnSources()] if loop.sources else []
        passing = PassingDrafts(loop.keep_share)
        return [Corruptions(), Verdicts(), Retries(), *own, Repairs(), passing]
    if loop.pairing == "lineage":
        return [Lineage(), Verdicts()]
    return [Siblings(), Verdicts()]


def text_makers(settings: Settings) -> list[Source]:
    """The sources that make texts. Of two that make the same text, the earlier one names it."""
    main, *others = choose_sources(settings)
    return [source for source in (*others, main) if source.makes_texts]


def exploration(settings: Settings) -> Literal["none", "pool", "fresh", "repairs"]:
    """What the corrector tries in each later iteration, so that the sources have more to pair."""
    pairs_repairs = any(isinstance(source, Repairs) for source in choose_sources(settings))
    if pairs_repairs and settings.loop.explore != "none":
        return "repairs"
    return settings.loop.explore
