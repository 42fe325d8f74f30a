"""A training's state on disk, under a name that only the same data, settings and seed lead to."""

import hashlib
import io
from dataclasses import fields, is_dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch

from omop_gram.errors import InputError

FORMAT_VERSION = 2  # It is part of the name, so a training that an older release began starts afresh.
SUFFIX = ".checkpoint"


class Checkpoint:
    def __init__(self, folder: Path, inputs: object) -> None:
        self.path = folder / f"{fingerprint((FORMAT_VERSION, inputs))}{SUFFIX}"

    def read(self) -> tuple | None:
        """What `save` was last given, on the CPU, or None without a whole file. Reading it runs no code."""
        try:
            return torch.load(self.path, "cpu", weights_only=True)
        except (OSError, RuntimeError, EOFError, UnpicklingError):
            return None

    def save(self, state: tuple) -> None:
        """Tensors and plain values, replacing the file in one step."""
        torch.save(state, content := io.BytesIO())
        partial = self.path.with_suffix(f".partial{SUFFIX}")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(content.getbuffer())
            partial.replace(self.path)
        except OSError as error:
            raise InputError(f"Cannot write a checkpoint in {self.path.parent}: {error.strerror}.") from None


def clear(folder: Path) -> None:
    """Removes a finished run's checkpoints."""
    for path in folder.glob(f"*{SUFFIX}"):
        path.unlink()


def fingerprint(value: Any) -> str:
    """Of arrays, tensors and plain values, and of dataclasses and lists of them."""
    if is_dataclass(value):
        value = [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, list | tuple):
        value = "".join(map(fingerprint, value))
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu().numpy()
    content = np.ascontiguousarray(value).tobytes() if isinstance(value, np.ndarray) else repr(value).encode()
    return hashlib.sha256(content).hexdigest()[:24]
