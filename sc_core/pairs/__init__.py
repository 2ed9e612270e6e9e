"""Where training pairs come from. `base.py` has the protocol, and `sources.py` chooses."""
