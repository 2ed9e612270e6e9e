"""The page on which people label repairs."""
