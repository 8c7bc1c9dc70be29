"""Divergences, deviation bounds and mutual information. Information is in nats."""
