"""Sluice beside its peers, and everything else that users wait for."""
