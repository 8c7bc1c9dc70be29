"""How many samples any method must spend, and where."""
