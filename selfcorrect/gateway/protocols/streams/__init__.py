"""Each API's stream: the answer that its events add up to, and the events of a changed answer."""
