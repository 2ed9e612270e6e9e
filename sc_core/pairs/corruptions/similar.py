"""For each word of the logs, the words that a model might have written in its place."""

from collections import Counter
from collections.abc import Iterable

from sc_core.base.grouping import grouped
from sc_core.models.loading.hub import find_model
from sc_core.settings.sections import Settings
from sc_core.text.corpus import Corpus
from sc_core.text.tokens import split

MOST_WORDS, BY_MEANING, BY_SPELLING = 3000, 6, 3


def similar_words(
    corpus: Corpus, others: Iterable[str], settings: Settings
) -> dict[str, list[str]]:
    """By key. `others` are the failing drafts and the prompts. Only `patch` has an encoder to tell
    meaning by; spelling is always used."""
    counts = Counter(token for text in others for token in dict.fromkeys(split(text).tokens))
    drafted = corpus.words()
    spelled: dict[str, str] = {}
    for word in (
        *drafted[: 2 * MOST_WORDS // 3],
        *(word for word, _ in counts.most_common()),
        *drafted,
    ):
        if word[0].isalpha():
            spelled.setdefault(word.lower(), corpus.spellings.get(word.lower(), word))
    words = list(spelled.values())[:MOST_WORDS]
    kin = grouped((key[:4], word) for key, word in spelled.items())
    similar = {
        key: [word for word in kin[key[:4]][: BY_SPELLING + 1] if word.lower() != key]
        for key in spelled
    }
    if words and (own_settings := settings.corrector).kind == "patch":
        from sc_core.models.loading.device import choose_placement
        from sc_core.models.loading.word_vectors import nearest_words, word_encoder

        folder = find_model(
            own_settings.model, own_settings.revision, settings.folder, "corrector.model"
        )
        device = choose_placement(
            settings.compute.device, "float32", settings.compute.threads
        ).device
        nearest = nearest_words(word_encoder(folder, str(device)), words, BY_MEANING)
        for word, near in zip(words, nearest, strict=True):
            similar[word.lower()] += near
    return {key: near for key, near in similar.items() if near}
