"""Erasing rows from a run, its mirror and a gateway's log.

There is one rule: the files that later work reads are filtered, and all others are deleted.
`finding.py` works out an `Erasure`, and `erasing.py` stores it and then carries it out.
"""
