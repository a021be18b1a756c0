"""Panels and Beer–Lambert: arrays in, arrays out."""
