"""The `patch` corrector, which writes only the edit: where it goes, and what goes there.

An edit replaces a *span* of the draft's tokens with a *filler*, at one place or at all like places.
The network writes no text. It chooses a span, and then one of the fillers that simple rules offer.
That is why it learns in minutes on a CPU, and why it cannot damage what it does not touch.

Before learning, it gathers what many rows of the log have in common:

    patterns.py   the n-grams and phrases of passing drafts
    lexicon.py    the vocabulary, and what edits tend to write
    knowledge.py  those two and the word vectors, as a checkpoint stores them

One draft then goes through these, in order:

    reading.py          the prompt, draft and feedback as tokens, with what the log says about them
    fillers.py          the texts that could go in a span
    features.py         the numbers that describe the feedback and each token
    filler_features.py  the numbers that describe each filler
    network.py          the probability of each span, filler and scope
    penalties.py        what is taken off for an edit that loses meaning
    proposing.py        the edited texts, likeliest first

To learn from a pair, `labels.py` finds the edit between its two texts, and `learning.py` gives the
network's loss on that edit. `corrector.py` is what the rest of the program calls.

Nothing here calls the checker. `sc_core.repair.steps.search` does, on the proposed texts.
"""
