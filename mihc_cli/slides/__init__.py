"""Readers, pixel size, tissue mask and tile geometry."""
