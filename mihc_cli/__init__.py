"""Unmix multiplex brightfield IHC and classify its cells. The Python API is in `mihc_cli.workflows`."""
