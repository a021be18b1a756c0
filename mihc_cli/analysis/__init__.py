"""Scores and overlays."""
