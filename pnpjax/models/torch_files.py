"""PyTorch checkpoints, in the zip format and the older one, read without PyTorch."""

import dataclasses
import io
import math
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pnpjax.errors import InputError
from pnpjax.io.atomic import PathLike
from pnpjax.io.guards import require_file, require_size, wrap_io_errors
from pnpjax.models import restricted_pickle

MAX_CHECKPOINT_BYTES = 2 * 2**30
# Tied weights and compression let tensors outgrow their file, but not by more than this factor.
MAX_EXPANSION = 16

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGE_TYPES = {
    **{"Half": "<f2", "Float": "<f4", "Double": "<f8", "Bool": "?"},
    **{"BFloat16": [("bfloat16", "<u2")], "ComplexFloat": "<c8", "ComplexDouble": "<c16"},
    **{"Byte": "u1", "Char": "i1", "Short": "<i2", "Int": "<i4", "Long": "<i8"},
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _Tensor:
    """A tensor's layout in a storage that has not been read yet."""

    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def read_torch(path: PathLike) -> dict[str, np.ndarray]:
    """The tensors of a file that `torch.save` wrote, with nested keys joined by dots.

    No code in the file is run. A pickled model, as opposed to its state dict, is refused.
    Other objects, such as NumPy scalars or a `Namespace`, are skipped. bfloat16 becomes float32.
    """
    path = Path(path).expanduser()
    with wrap_io_errors("read", path):
        require_file(path)
        budget, data = get_expansion_limit(path), path.read_bytes()
        skipped: list[str] = []
        try:
            is_zip = data[:2] == b"PK"
            root, storages = (
                _read_zip(data, budget, skipped) if is_zip else _read_legacy(data, skipped)
            )
            tensors = {
                name: _view_tensor(t, storages[t.storage]) for name, t in _iterate_tensors(root)
            }
        except InputError:
            raise
        except Exception as error:
            raise InputError("it is damaged, truncated or not a PyTorch checkpoint") from error
        if not tensors:
            if skipped:
                raise _make_code_error(skipped[0])
            raise InputError("it holds no tensors")
        if sum(tensor.nbytes for tensor in tensors.values()) > budget:
            raise InputError("its tensors claim far more bytes than it has")
        return {name: _copy_tensor(tensor) for name, tensor in tensors.items()}


def get_expansion_limit(path: Path) -> int:
    """The maximum size in bytes of a checkpoint's arrays. A file past the limit is refused."""
    size = path.stat().st_size
    require_size([size], 1, MAX_CHECKPOINT_BYTES)
    return min(MAX_EXPANSION * size, MAX_CHECKPOINT_BYTES)


def _make_code_error(name: str) -> InputError:
    return InputError(f"it would run {name[:60]!r}; save only the state dict")


def _copy_tensor(tensor: np.ndarray) -> np.ndarray:
    if tensor.dtype.names is None:
        return tensor.copy()
    return np.asarray(tensor["bfloat16"].astype(np.uint32) << 16).view(np.float32)


def _make_unpickler(
    stream: io.BytesIO, dtypes: dict[str, np.dtype], skipped: list[str]
) -> Callable[[], Any]:
    """A function that reads the next pickle, and records storage `dtypes` and `skipped` globals."""
    pairs_seen = 0

    def build_ordered_dict(pairs: Any = ()) -> dict[str | int, Any]:
        nonlocal pairs_seen
        pairs_seen += len(pairs)  # one long list could be used again and again
        if pairs_seen > restricted_pickle.MAX_OPCODES:
            raise InputError("it has too many entries")
        return restricted_pickle.build_dict(pairs)

    def build_tensor(storage: str, offset: int, shape: Any, strides: Any, *_: Any) -> _Tensor:
        if not isinstance(storage, str):
            raise TypeError("a tensor needs a storage")
        return _Tensor(storage, offset, shape, strides)

    def load_storage(identifier: tuple[Any, ...]) -> str:
        dtype, key = identifier[1:3]
        if not (isinstance(dtype, np.dtype) and isinstance(key, str)) or any(identifier[5:6]):
            raise TypeError("not a plain storage")
        dtypes[key] = dtype
        return key

    names = {
        "collections.OrderedDict": build_ordered_dict,
        "torch._utils._rebuild_tensor": build_tensor,
        "torch._utils._rebuild_tensor_v2": build_tensor,
        "torch._utils._rebuild_parameter": lambda data, *_: data,
        **{f"torch.{name}Storage": np.dtype(code) for name, code in _STORAGE_TYPES.items()},
    }

    def find_global(name: str) -> Any:
        if name in names:
            return names[name]
        # Skipping a module, or an unknown kind of tensor, would lose weights silently.
        if name.startswith(("torch.nn.", "torch._")) or name.endswith("Storage"):
            raise _make_code_error(name)
        skipped.append(name)
        return lambda *_: restricted_pickle.Placeholder()

    return lambda: restricted_pickle.load_pickle(stream, find_global, load_storage)


def _read_legacy(data: bytes, skipped: list[str]) -> tuple[Any, dict[str, np.ndarray]]:
    """Five pickles, then each storage as its length and its elements."""
    stream, dtypes, storages = io.BytesIO(data), {}, {}
    load = _make_unpickler(stream, dtypes, skipped)
    if data[:1] != b"\x80" or load() != _LEGACY_MAGIC:
        raise _make_code_error(skipped[0]) if skipped else ValueError("no magic number")
    _version, _system, root, keys = load(), load(), load(), load()
    position = stream.tell()
    for key in restricted_pickle.build_dict((key, None) for key in keys):
        count = int(np.frombuffer(data, "<u8", 1, position)[0])
        storages[key] = np.frombuffer(data, dtypes[key], count, position + 8)
        position += 8 + storages[key].nbytes
    return root, storages


def _read_zip(data: bytes, budget: int, skipped: list[str]) -> tuple[Any, dict[str, np.ndarray]]:
    """One pickle, and a member for each storage."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        plain = all(m.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members)
        if not plain or sum(member.file_size for member in members) > budget:
            raise InputError("its members claim far more bytes than it has")
        directory = members[0].filename.partition("/")[0]

        def read_member(name: str) -> bytes:
            member = archive.getinfo(f"{directory}/{name}")
            with archive.open(member) as file:
                return file.read(member.file_size)

        dtypes: dict[str, np.dtype] = {}
        root = _make_unpickler(io.BytesIO(read_member("data.pkl")), dtypes, skipped)()
        if f"{directory}/byteorder" in archive.namelist() and read_member("byteorder") == b"big":
            dtypes = {key: dtype.newbyteorder(">") for key, dtype in dtypes.items()}
        return root, {
            key: np.frombuffer(read_member(f"data/{key}"), t) for key, t in dtypes.items()
        }


def _iterate_tensors(root: Any) -> Iterator[tuple[str, _Tensor]]:
    pending, seen = [("", root)], set()
    while pending:
        name, node = pending.pop()
        if isinstance(node, _Tensor):
            yield name[1:], node
        elif isinstance(node, dict | list | tuple) and id(node) not in seen and len(name) < 256:
            seen.add(id(node))
            items = node.items() if isinstance(node, dict) else enumerate(node)
            pending += reversed([(f"{name}.{key}", child) for key, child in items])


def _view_tensor(tensor: _Tensor, storage: np.ndarray) -> np.ndarray:
    """The tensor's elements."""
    if len(tensor.shape) > 8 or len(tensor.strides) != len(tensor.shape):
        raise ValueError("no such shape")
    numbers = (tensor.offset, *tensor.shape, *tensor.strides)
    if not all(isinstance(n, int) and 0 <= n < 2**31 for n in numbers):
        raise ValueError("no such layout")
    last = tensor.offset + sum(
        (n - 1) * s for n, s in zip(tensor.shape, tensor.strides, strict=True)
    )
    if math.prod(tensor.shape) and last >= storage.size:
        raise ValueError("a tensor leaves its storage")
    size = storage.itemsize
    strides = [stride * size for stride in tensor.strides]
    return np.ndarray(tensor.shape, storage.dtype, storage, tensor.offset * size, strides)
