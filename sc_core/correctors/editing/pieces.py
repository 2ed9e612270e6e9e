"""Word pieces that keep their own characters, whatever the tokenizer does to them."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from sc_core.correctors.editing.text import Token, words

#: A word of more pieces than this is one unknown token.
MOST_PIECES = 12
#: The ids of a vocabulary made by `train_pieces`.
PAD, UNKNOWN, START, END, PLACEHOLDER = range(5)
_SPECIALS = ["<pad>", "<unk>", "<s>", "</s>", "<plh>"]
#: Numbers are kept out of the texts that a vocabulary is made from, as a row's facts. These are
#: too common to spell letter by letter, and a fixed list tells nothing of any row.
_NUMBER_WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")


class Pieces:
    def __init__(self, tokenizer: Tokenizer, unknown: int, special: Iterable[int]) -> None:
        self.tokenizer, self.unknown, self.special = tokenizer, unknown, {unknown, *special}
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self.of_word = lru_cache(1 << 17)(self._of_word)
        # WordPiece marks the later pieces of a word; the others mark its first.
        self._later_mark = getattr(tokenizer.model, "continuing_subword_prefix", None) or ""
        self.folds_case = self.ids("A") == self.ids("a") != [unknown]

    def __len__(self) -> int:
        return int(self.tokenizer.get_vocab_size())

    def split(self, text: str) -> list[Token]:
        tokens: list[Token] = []
        for word in words(text):
            for spelling, joined, piece, *_ in self.of_word(word.text):
                tokens.append(
                    Token(spelling, joined, piece, "" if joined else word.space, len(tokens))
                )
        return tokens

    def ids(self, text: str) -> list[int]:
        return [piece.id for word in words(text) for piece in self.of_word(word.text)]

    def written(self, piece: int) -> Token:
        """A piece of the vocabulary, to insert. Its text is empty if it may not be written."""
        raw = self.tokenizer.id_to_token(piece) or ""
        if self._later_mark:
            joined, text = raw.startswith(self._later_mark), raw.removeprefix(self._later_mark)
            text = "" if raw.startswith("[unused") else text
        else:
            joined, text = not raw.startswith(("▁", "Ġ")), self.tokenizer.decode([piece]).strip()
        return Token("" if piece in self.special or "\ufffd" in text else text, joined, piece)

    @cached_property
    def unwritable(self) -> list[int]:
        return [piece for piece in range(len(self)) if not self.written(piece).text]

    def can_write(self, tokens: Sequence[Token]) -> bool:
        return all(self.written(token.id).text for token in tokens)

    def _of_word(self, word: str) -> tuple[Token, ...]:
        encoded = self.tokenizer.encode(f" {word}", add_special_tokens=False)
        # A piece that is only the word's mark has no characters, and the next piece stands for it.
        found = [
            (max(a - 1, 0), b - 1, n)
            for (a, b), n in zip(encoded.offsets, encoded.ids, strict=True)
            if b > 1
        ]
        pieces = tuple(Token(word[a:b], bool(a), n) for a, b, n in found)
        fine = "".join(piece.text for piece in pieces) == word and len(pieces) <= MOST_PIECES
        if fine and not any(piece.id in self.special - {self.unknown} for piece in pieces):
            return pieces
        return (Token(word, id=self.unknown),)


def train_pieces(texts: Iterable[str], alphabet: Iterable[str], size: int) -> Tokenizer:
    """A WordPiece vocabulary from BPE's merges, as the WordPiece trainer is not deterministic.

    With the characters of `alphabet`, it can also spell words that the texts lack.
    """
    merger = Tokenizer(models.BPE())
    merger.pre_tokenizer = pre_tokenizers.Metaspace()
    trainer = trainers.BpeTrainer(vocab_size=size, show_progress=False)
    merger.train_from_iterator((word.text for text in texts for word in words(text)), trainer)
    found = sorted(merger.get_vocab().keys() - {"▁"})
    pieces = [piece[1:] if piece.startswith("▁") else f"##{piece}" for piece in found]
    pieces += [piece for piece in found if len(piece) == 1]
    letters = sorted(filter(str.strip, alphabet))
    pieces += [*letters, *(f"##{letter}" for letter in letters)]
    pieces += [*_NUMBER_WORDS, *(word.title() for word in _NUMBER_WORDS)]
    vocabulary = {piece: n for n, piece in enumerate(dict.fromkeys([*_SPECIALS, *pieces]))}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token=_SPECIALS[UNKNOWN]))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokenizer


def own_pieces(tokenizer: Tokenizer) -> Pieces:
    return Pieces(tokenizer, UNKNOWN, range(len(_SPECIALS)))
