"""The steps of a policy. Each proposes texts, and chooses among them once they are checked."""
