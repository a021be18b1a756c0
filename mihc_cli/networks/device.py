"""Where networks run, and at what precision."""

import torch


def best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def fast_dtype(device: torch.device) -> torch.dtype:
    """Return the narrowest float worth using. Most CPUs emulate 16-bit floats, and x86 has int8 instead."""
    return torch.float32 if device.type == "cpu" else torch.float16
