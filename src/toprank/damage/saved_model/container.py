"""The container of a saved model: a safetensors file of float32 arrays, with JSON facts and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from toprank.errors import InputError
from toprank.io.files import atomic

FORMAT_VERSION = 2
LARGEST_BYTES = 200_000_000
_KEY = "toprank_model"

Arrays = dict[str, NDArray[np.float32]]


def write_model_file(path: Path, facts: dict[str, Any], arrays: Arrays) -> None:
    arrays = {name: np.array(values, np.float32, order="C") for name, values in arrays.items()}
    header = {"format_version": FORMAT_VERSION, "sha256": _checksum(facts, arrays), "facts": facts}
    with atomic(path) as scratch:
        scratch.write_bytes(save(arrays, {_KEY: json.dumps(header)}))


def read_model_file(path: Path) -> tuple[int, dict[str, Any], Arrays]:
    """The format's version, the facts and the arrays."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give `model` a file that `save_model` wrote.")
    if path.stat().st_size > LARGEST_BYTES:
        raise damaged(path, f"it is over {LARGEST_BYTES // 10**6} MB")
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()[_KEY])
            if header["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} was saved by a newer toprank, in format {header['format_version']}, and this one reads "
                    f"up to format {FORMAT_VERSION}. Upgrade toprank to use it."
                )
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
        if header["sha256"] != _checksum(header["facts"], arrays):
            raise damaged(path, "its checksum does not match")
    except (SafetensorError, KeyError, TypeError, RecursionError, json.JSONDecodeError) as error:
        raise damaged(path, "it cannot be read as one") from error
    return header["format_version"], header["facts"], arrays


def check_writable(path: Path) -> None:
    """Refuse a path whose use would fail after the training, or would destroy a file of another kind."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give `save_model` the name of a file, such as town.toprank.")
    if path.exists():
        with path.open("rb") as file:
            start = file.read(64)
        if start and _KEY.encode() not in start:
            raise InputError(f"{path} exists and is not a saved model. Give `save_model` another name.")
    with atomic(path):
        pass


def damaged(path: Path, reason: str) -> InputError:
    return InputError(
        f"{path} is damaged or is not a toprank model: {reason}. Copy it again, or make a new one with `save_model`."
    )


def _checksum(facts: dict[str, Any], arrays: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode())
    for name, values in sorted(arrays.items()):
        digest.update(f"{name}{values.shape}{values.dtype}".encode() + values.tobytes())
    return digest.hexdigest()
