"""How a row and a text become a function's arguments: plain, TRL's way or verl's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sc_core.inputs.formats import column_name
from sc_core.records import Row
from sc_core.values.base import GOLD_COLUMNS

# Positional arguments, and named ones.
Call = tuple[list[Any], dict[str, Any]]
# TRL passes these from its trainer, of which there is none here.
TRAINER_ARGUMENTS = ("completion_ids", "trainer_state", "log_extra", "log_metric")


@dataclass(frozen=True)
class Signature:
    names: list[str]
    required: list[str]
    takes_any: bool
    #: The function's string constants: the only trace of a column read through `**kwargs`.
    strings: list[str]

    @property
    def batched(self) -> bool:
        return "completions" in self.names

    @property
    def verl(self) -> bool:
        return "solution_str" in self.names

    @property
    def reads_gold(self) -> bool:
        read = self.names + (self.strings if self.takes_any else [])
        return bool(GOLD_COLUMNS.intersection(map(column_name, read)))


@dataclass(frozen=True)
class Caller:
    """Builds calls. Unless `shows_gold`, gold columns are withheld, so that none can leak."""

    signature: Signature
    options: dict[str, Any]
    shows_gold: bool

    def calls(self, rows: Sequence[Row], texts: Sequence[str]) -> list[Call]:
        each = [self.call_for(row, text) for row, text in zip(rows, texts, strict=True)]
        if not self.signature.batched:
            return [(positional, {**named, **self.options}) for positional, named in each]
        names = dict.fromkeys(name for _, named in each for name in named)
        lists = {name: [named.get(name) for _, named in each] for name in names}
        absent = {name: None for name in TRAINER_ARGUMENTS if name in self.signature.required}
        return [([], {**lists, **absent, **self.options})]

    def missing_columns(self, row: Row) -> list[str]:
        positional, named = self.call_for(row, "")
        given = {
            *self.signature.names[: len(positional)],
            *named,
            *self.options,
            *TRAINER_ARGUMENTS,
        }
        return [name for name in self.signature.required if name not in given]

    def call_for(self, row: Row, text: str) -> Call:
        signature = self.signature
        offered: dict[str, Any] = {"id": row.id, **row.columns}
        if row.references:
            offered["references"] = row.references
        if not self.shows_gold:
            offered = {k: v for k, v in offered.items() if column_name(k) not in GOLD_COLUMNS}
        positional: list[Any] = []
        if signature.batched:
            chat = not isinstance(row.prompt, str)
            completion = [{"role": "assistant", "content": text}] if chat else text
            offered |= {"prompts": row.prompt, "completions": completion}
        elif signature.verl:
            offered = {**_verl_defaults(offered), **offered, "solution_str": text}
        elif "text" in signature.names:
            offered |= {"prompt": row.prompt, "text": text}
        else:
            positional = [row.prompt, text][-len(signature.names) :]
        taken = signature.names[: len(positional)]
        loosely = {column_name(key): value for key, value in offered.items()}
        named = dict(offered) if signature.takes_any else {}
        named |= {n: loosely[column_name(n)] for n in signature.names if column_name(n) in loosely}
        named |= {name: offered[name] for name in signature.names if name in offered}
        return positional, {name: value for name, value in named.items() if name not in taken}


def _verl_defaults(columns: dict[str, Any]) -> dict[str, Any]:
    nested = columns.get("reward_model")
    gold = nested.get("ground_truth") if isinstance(nested, dict) else columns.get("answer")
    others = {key: value for key, value in columns.items() if column_name(key) not in GOLD_COLUMNS}
    return {"data_source": "", "extra_info": others} | (
        {} if gold is None else {"ground_truth": gold}
    )
