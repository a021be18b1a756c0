"""Targets from dots, the simulator, sampling and the training loop."""
