"""Tiles to maps to cells."""
