"""A training's state on disk, under a name that only the same data, settings and seed lead to."""

import hashlib
import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from omop_gram.errors import InputError

FORMAT_VERSION = 1
SUFFIX = ".checkpoint"


class Checkpoint:
    def __init__(self, folder: Path, inputs: object) -> None:
        self.path = folder / f"{fingerprint((FORMAT_VERSION, inputs))}{SUFFIX}"

    def restore(self, state: list[Tensor]) -> list[tuple[float, float]]:
        """Fills `state`, and returns each finished epoch's losses. Without a whole file, training starts afresh."""
        try:
            with safe_open(self.path, "pt") as file:
                for number, tensor in enumerate(state):
                    tensor.copy_(file.get_tensor(str(number)))
                return [tuple(pair) for pair in json.loads(file.metadata()["losses"])]
        except (FileNotFoundError, SafetensorError):
            return []

    def save(self, state: list[Tensor], losses: list[tuple[float, float]]) -> None:
        tensors = {str(number): tensor.to("cpu", copy=True) for number, tensor in enumerate(state)}
        partial = self.path.with_suffix(f".partial{SUFFIX}")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(save(tensors, {"losses": json.dumps(losses)}))
            partial.replace(self.path)
        except OSError as error:
            raise InputError(f"Cannot write a checkpoint in {self.path.parent}: {error.strerror}.") from None


def clear(folder: Path) -> None:
    for path in folder.glob(f"*{SUFFIX}"):
        path.unlink()


def fingerprint(value: Any) -> str:
    """Of arrays, tensors and plain values, and of dataclasses and lists of them."""
    if is_dataclass(value):
        value = [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, list | tuple):
        value = "".join(map(fingerprint, value))
    if isinstance(value, Tensor):
        value = value.detach().cpu().numpy()
    content = np.ascontiguousarray(value).tobytes() if isinstance(value, np.ndarray) else repr(value).encode()
    return hashlib.sha256(content).hexdigest()[:24]
