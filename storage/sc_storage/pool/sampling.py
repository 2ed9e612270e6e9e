"""Drawing an iteration's pairs from its sources, out of a pool of any size."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sc_core.base.digests import derive_seed
from sc_core.base.errors import SelfcorrectError
from sc_core.base.grouping import grouped
from sc_core.pairs.base import Pair, Source
from sc_core.pairs.tries import Try
from sc_core.problems.survey import NO_PAIR_FROM_LOGS
from sc_core.settings.sections import LoopSettings
from sc_core.text.similarity import similarities
from sc_sql.queries import query
from sc_storage.pool.database import Connection, attach, fetch
from sc_storage.pool.tables import count_rows, schema

#: Enough for DuckDB to use several cores on a block, in well under a gigabyte.
BLOCK_ROWS = 1_000_000
#: The pool's hypothesis files, grouped so that each prompt is in one group only.
Shards = Sequence[Sequence[Path]]


class NoPair(SelfcorrectError):
    """The value can tell no text of the pool from another."""


@dataclass(frozen=True)
class Sample:
    #: In the order in which they are to be learned.
    pairs: list[Pair]
    totals: dict[str, int]


class Sampler:
    """Draws once. The queries see the pool as `pooled`, and as `hypotheses` without the texts that
    people's verdicts have taken out of the value's hands."""

    def __init__(
        self,
        database: Connection,
        shards: Shards,
        loop: LoopSettings,
        iteration: int,
        target: float | None,
        verdicts: Path | None = None,
    ) -> None:
        self.database = database
        self.shards = shards
        self.loop = loop
        self.iteration = iteration
        self.target = target
        self.draws = loop.steps * loop.batch_size
        self.seed = derive_seed(loop.seed, "pair", iteration)
        #: No text at or above this value starts a pair.
        self.ceiling = None if loop.improve_good else target
        self.has_verdicts = verdicts is not None

        database.create_function(
            "similarity", similarities, ["VARCHAR"] * 2, "DOUBLE", type="arrow"
        )  # type: ignore[call-overload]
        database.execute(query("pairing/setup"))
        fetch(database, "pairing/run", target=target, keep_share=loop.keep_share)
        if verdicts:
            attach(database, "verdicts", [verdicts])
        else:
            database.register("verdicts", schema("verdicts").empty_table())

    def draw(self, sources: Sequence[Source]) -> Sample:
        """Each later source gets up to its share of the draws, and the first gets the rest."""
        main, *others = sources
        self._attach_all()
        sizes = {source: self._list(source) for source in others}
        counts = self._shares(sizes)
        try:
            sample = self._draw_main(main, self.draws - sum(counts.values()))
        except NoPair:
            counts = self._shares_of_all_draws(sizes, counts)
            if sum(counts.values()) < self.draws:
                raise
            sample = Sample([], self._listed_totals())
        self._attach_all()
        drawn = {source: self._in_turn(source, sizes[source], n) for source, n in counts.items()}
        drawn[main] = sample.pairs
        by_source = {f"pairs_from_{source.name}": n for source, n in counts.items() if n}
        return Sample(_interleaved(drawn), sample.totals | by_source)

    def tries(self, pairs: Sequence[Pair]) -> dict[str, list[Try]]:
        """What was tried on each of the pairs' worse texts, by its id."""
        worse_ids = sorted({pair.worse_id for pair in pairs})
        rows = fetch(self.database, "pairing/tries", worse_ids=worse_ids)
        return grouped((row["parent_id"], Try(**row)) for row in rows)

    def _shares(self, sizes: dict[Source, int]) -> dict[Source, int]:
        """How many draws each source gets, given how many pairs it has."""
        counts = {}
        left = self.draws
        for source, size in sizes.items():
            supply = size * (source.most_repeats or self.draws)
            counts[source] = min(math.ceil(source.share * self.draws), supply, left)
            left -= counts[source]
        return counts

    def _shares_of_all_draws(
        self, sizes: dict[Source, int], counts: dict[Source, int]
    ) -> dict[Source, int]:
        """Where the first source has no pair, those with real pairs divide its draws by size."""
        scarce = {source: size for source, size in sizes.items() if size and source.most_repeats}
        counts = dict(counts)
        left = self.draws - sum(counts.values())
        pairs_left = sum(scarce.values())
        for source, size in scarce.items():
            more = left * size // pairs_left
            counts[source] += more
            left -= more
            pairs_left -= size
        return counts

    def _draw_main(self, source: Source, draws: int) -> Sample:
        if source.drawn == "among_siblings":
            return self._among_siblings(source, draws)
        if source.drawn == "among_children":
            return self._among_children(source, draws)
        if not (size := self._list(source)):
            raise NoPair(NO_PAIR_FROM_LOGS)
        return Sample(self._in_turn(source, size, draws), self._listed_totals())

    def _list(self, source: Source) -> int:
        """Run the source's query, and return how many pairs it found."""
        self.database.sql(query(_query_of(source))).create_view("found", replace=True)
        (added,) = fetch(self.database, "pairing/list", source=source.name, seed=self.loop.seed)
        return int(added["Count"])

    def _listed_totals(self) -> dict[str, int]:
        return fetch(self.database, "pairing/listed_totals")[0]

    def _in_turn(self, source: Source, size: int, draws: int) -> list[Pair]:
        """From about where the last iteration stopped."""
        if not draws:
            return []
        first = (self.iteration - 1) * draws
        return self._fetch_pairs(
            "pairing/draw_in_turn", source=source.name, total=size, first=first, draws=draws
        )

    def _among_children(self, source: Source, draws: int) -> Sample:
        fetch(self.database, _query_of(source), target=self.target, ceiling=self.ceiling)
        (totals,) = fetch(self.database, "pairing/lineage_totals")
        if not totals["improvable"]:
            raise NoPair(
                f'loop.pairing = "lineage": none of {totals["scored"]} texts is a near pair or an '
                "improving correction. Raise loop.near_pairs, loop.trims or loop.explore_samples."
            )
        pairs = self._fetch_pairs(
            "pairing/draw_lineage",
            seed=self.seed,
            draws=draws,
            alpha=self.loop.alpha,
            beta=self.loop.beta,
            keep_share=self.loop.keep_share,
        )
        return Sample(pairs, totals)

    def _among_siblings(self, source: Source, draws: int) -> Sample:
        """In two passes over the pool, a block of prompts at a time: to count, and to draw."""
        database = self.database
        loop = self.loop
        blocks = list(_blocks(self.shards))
        any_pair = loop.pairing == "any"
        for block, files in enumerate(blocks):
            self._attach(files)
            fetch(
                database,
                _query_of(source),
                block=block,
                any_pair=any_pair,
                target=self.target,
                ceiling=self.ceiling,
            )
        totals = {name: int(total) for name, total in fetch(database, "pairing/totals")[0].items()}
        prompts = totals.pop("prompts")
        if not totals["improvable"]:
            raise NoPair(why_no_pair(totals["scored"], prompts))

        fetch(
            database, "pairing/draw_worse", seed=self.seed, draws=draws, keep_share=loop.keep_share
        )
        pairs = []
        for block, files in enumerate(blocks):
            self._attach(files)
            fetch(database, "pairing/rank", block=block)
            pairs += self._fetch_pairs(
                "pairing/draw_better",
                block=block,
                seed=self.seed,
                any_pair=any_pair,
                # In that ablation the value must not come back in through the weights.
                alpha=0.0 if any_pair else loop.alpha,
                beta=loop.beta,
                max_siblings=loop.max_siblings,
            )
        return Sample(sorted(pairs, key=lambda pair: pair.draw), totals)

    def _attach_all(self) -> None:
        self._attach([file for files in self.shards for file in files])

    def _attach(self, files: Sequence[Path]) -> None:
        attach(self.database, "pooled", files)
        if self.has_verdicts:
            self.database.execute(query("pairing/unjudged"))
        else:
            attach(self.database, "hypotheses", files)

    def _fetch_pairs(self, name: str, **parameters: Any) -> list[Pair]:
        return [Pair(**row) for row in fetch(self.database, name, **parameters)]


def _query_of(source: Source) -> str:
    return f"pairing/sources/{source.query}"


def _interleaved(by_source: dict[Source, list[Pair]]) -> list[Pair]:
    """Each source's pairs are spread evenly, so that every batch gets its share of them."""
    placed = [
        (number / len(pairs), source.name, pair)
        for source, pairs in by_source.items()
        for number, pair in enumerate(pairs)
    ]
    placed.sort(key=lambda entry: entry[0])
    return [replace(pair, draw=draw, source=name) for draw, (_, name, pair) in enumerate(placed)]


def _blocks(shards: Shards) -> Iterator[list[Path]]:
    block: list[Path] = []
    rows = 0
    for files in shards:
        block += files
        rows += sum(map(count_rows, files))
        if rows >= BLOCK_ROWS:
            yield block
            block = []
            rows = 0
    if block:
        yield block


def why_no_pair(scored: int, prompts: int) -> str:
    """From how many texts have a value, and how many prompts they are for."""
    if not scored:
        return (
            "No pair exists: no hypothesis has a value. See why with `selfcorrect audit RUN "
            "unscored`, then fix the value function or raise generator.max_new_tokens."
        )
    if scored == prompts:
        return (
            f"No pair exists: each of {prompts} prompts has one text, and a pair needs two. For "
            "logged drafts, set loop.logs = true, which makes pairs by corrupting and repairing "
            "them. For a generator's, raise loop.samples or generator.temperature."
        )
    return (
        f"No pair exists: within each prompt, all hypotheses have the same value ({scored} were "
        "scored). Give partial credit in the value function, raise loop.samples or "
        "generator.temperature, or add better texts with loop.references or loop.examples. "
        "For logged drafts, set loop.logs = true."
    )
