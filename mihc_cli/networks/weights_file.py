"""The file of every kind of model: safetensors weights, with everything else as JSON in the header."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import safetensors
import safetensors.torch
from pydantic import BaseModel, ValidationError
from torch import nn

from mihc_cli.errors import MihcError
from mihc_cli.files import replacing
from mihc_cli.stains.panel import first_problem

HEADER_KEY, CHECKSUM_KEY = "mihc", "mihc.sha256"
Loaded = TypeVar("Loaded")


def _encoded(network: nn.Module, header: dict[str, str] | None = None) -> bytes:
    return safetensors.torch.save({name: w.cpu().contiguous() for name, w in network.state_dict().items()}, header)


def _checksum(network: nn.Module) -> str:
    return hashlib.sha256(_encoded(network)).hexdigest()


def fingerprint_of(info: BaseModel, network: nn.Module) -> str:
    """Return a short name that changes whenever the model's results could."""
    digest = hashlib.sha256(info.model_dump_json(exclude={"provenance"}).encode())
    digest.update(_encoded(network))
    return digest.hexdigest()[:12]


def write_weights(path: Path, info: BaseModel, network: nn.Module) -> None:
    header = {HEADER_KEY: info.model_dump_json(), CHECKSUM_KEY: _checksum(network)}
    with replacing(path) as temporary:
        temporary.write_bytes(_encoded(network, header))


def read_weights(path: Path, build: Callable[[str], tuple[Loaded, nn.Module]]) -> Loaded:
    """`build` turns the header's JSON into a model, and names the network in it that takes the weights."""
    if not path.is_file():
        raise MihcError(f"There is no model file at {path}")
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = file.metadata() or {}
        model, network = build(header[HEADER_KEY])
        network.eval().load_state_dict(safetensors.torch.load_file(path))
    except ValidationError as error:
        problem = first_problem(error)
        raise MihcError(f"The model {path} is of another kind, damaged or from a newer mihc: {problem}") from error
    except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
        raise MihcError(f"{path} is not a mihc model, or is cut short") from error
    # A copy that stopped early can have the right length.
    is_finite = all(weights.isfinite().all() for weights in network.state_dict().values())
    if not is_finite or header.get(CHECKSUM_KEY) not in (None, _checksum(network)):
        raise MihcError(f"The model {path} is damaged. Copy it again.")
    return model
