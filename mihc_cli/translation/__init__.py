"""Translating between H-DAB IHC and fluorescence with a guided CycleGAN."""
