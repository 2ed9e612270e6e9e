"""Evaluate: the corrector and its baselines from the same drafts, and their metrics."""
