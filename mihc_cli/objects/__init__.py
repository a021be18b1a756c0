"""Dots, regions and cells as plain data, and their files."""
