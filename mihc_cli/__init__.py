"""Unmix multiplex brightfield IHC and classify its cells."""
