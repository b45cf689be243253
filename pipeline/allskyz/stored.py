"""Dataclasses and named tuples on disk: a `.npy` file for each array, and one JSON file for all the rest."""

import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from allskyz.errors import Settings
from allskyz.files import save_array, save_text

Stored = TypeVar("Stored")

_MAPPED_BYTES = 20_000  # larger arrays are mapped, so that the workers of a machine share them


def store(folder: Path, name: str, value: Any) -> None:
    save_text(folder / f"{name}.json", json.dumps(_plain(folder, name, value)))


def fetch(folder: Path, name: str, kind: type[Stored]) -> Stored:
    """`kind` and its annotations say what to build, so a file can name no code to run."""
    return _rebuilt(folder, name, kind, json.loads((folder / f"{name}.json").read_text()))


def _parts(kind: type) -> list[str]:
    return [part.name for part in fields(kind)] if is_dataclass(kind) else list(getattr(kind, "_fields", ()))


def _plain(folder: Path, name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        save_array(folder / f"{name}.npy", value)
        return "array"
    if isinstance(value, Settings):
        return value.model_dump()
    if parts := _parts(type(value)):
        return {part: _plain(folder, f"{name}.{part}", getattr(value, part)) for part in parts}
    return value.item() if isinstance(value, np.generic) else value


def _rebuilt(folder: Path, name: str, kind: Any, value: Any) -> Any:
    if value is None:
        return None
    if isinstance(kind, UnionType):  # something or None
        kind = get_args(kind)[0]
    if kind is np.ndarray:
        path = folder / f"{name}.npy"
        return np.asarray(np.load(path, mmap_mode="r" if path.stat().st_size > _MAPPED_BYTES else None))
    if get_origin(kind):
        return tuple(value) if get_origin(kind) is tuple else value
    if issubclass(kind, Settings):
        return kind.parse(value)
    if parts := _parts(kind):
        hints = get_type_hints(kind)
        return kind(*(_rebuilt(folder, f"{name}.{part}", hints[part], value[part]) for part in parts))
    return value
