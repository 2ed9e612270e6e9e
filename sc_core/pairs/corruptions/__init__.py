"""Pairs made by corrupting drafts that pass, so that they fail as the real failures do."""
