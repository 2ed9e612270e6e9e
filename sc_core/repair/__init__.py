"""The policy of rounds, which `evaluate`, `correct` and `serve` share."""
