"""Torch modules, losses and the model file."""
