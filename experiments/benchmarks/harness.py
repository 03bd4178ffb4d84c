"""Time pnpjax and its peers side by side, each in a process of its own.

A benchmark script defines contenders: module-level functions that import their library, build
the problem and return a function of no arguments which does the timed work and returns an array.
Only the standard library and NumPy may be imported at the top of such a script, since peers load
it under their own Python:

    PEER_PYTHON    a Python with torch, deepinv, ptwt, scikit-image and bm3d
    SCICO_PYTHON   a Python with scico, which needs an older JAX and Python

Each library uses a GPU if it finds one. A time includes bringing the result to the host.
"""

import importlib.util
import os
import pickle
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

PEER_PYTHON = os.environ.get("PEER_PYTHON", sys.executable)
SCICO_PYTHON = os.environ.get("SCICO_PYTHON", sys.executable)
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # contenders share the GPU


@dataclass
class Contender:
    """`setup(**arguments)` returns the work to time. Arguments are plain data or NumPy arrays."""

    name: str
    setup: Callable[..., Callable[[], Any]]
    arguments: dict[str, Any] = field(default_factory=dict)
    python: str = sys.executable
    precision: str | None = None


@dataclass
class Result:
    name: str
    output: np.ndarray
    first_seconds: float
    warm_seconds: float
    peak_megabytes: float


def init_torch():
    """Return PyTorch and its default device, set to a GPU if there is one."""
    import torch

    torch.set_default_device("cuda" if torch.cuda.is_available() else None)
    torch.backends.cudnn.benchmark = True
    return torch, torch.get_default_device()


def expand_precisions(contender: Contender) -> list[Contender]:
    """Return `contender`, and on a GPU also a TF32 variant, PyTorch's convolution default."""
    import jax

    tf32 = replace(contender, name=f"{contender.name}, TF32", precision="tensorfloat32")
    return [contender, tf32] if jax.default_backend() == "gpu" else [contender]


def compare(
    title: str,
    contenders: Sequence[Contender],
    quality: Callable[[np.ndarray], str],
    *,
    rounds: int = 5,
) -> list[Result]:
    """Run the contenders in turn, `rounds` times after a first call, and print a Markdown table.

    Warm times are medians, and ratios are to the first contender's.
    """
    workers, first_runs = [], []
    for contender in contenders:
        workers.append(_start_worker(contender))
        first_runs.append(_run_once(workers[-1]))
    warm_rounds = [[_run_once(worker) for worker in workers] for _ in range(rounds)]
    results = []
    for index, (contender, worker) in enumerate(zip(contenders, workers, strict=True)):
        runs = [round_runs[index] for round_runs in warm_rounds]
        warm = statistics.median(seconds for seconds, _, _ in runs)
        _, output, megabytes = runs[-1]
        results.append(Result(contender.name, output, first_runs[index][0], warm, megabytes))
        worker.communicate()
    print(f"\n### {title}\n")
    print("| | Quality | Warm | Ratio | First call | Peak memory |\n|---|---|---|---|---|---|")
    for result in results:
        print(
            f"| {result.name} | {quality(result.output)} | {1e3 * result.warm_seconds:.1f} ms "
            f"| {result.warm_seconds / results[0].warm_seconds:.1f}x "
            f"| {result.first_seconds:.2f} s | {result.peak_megabytes:.0f} MB |",
            flush=True,
        )
    return results


def measure(contender: Contender, *, timeout: float, rounds: int = 3) -> Result:
    """Time one contender alone. Warm calls stop early once they add up to a quarter second.

    A first call longer than `timeout` seconds is not repeated, and the warm time is then NaN.
    If the contender fails, its traceback goes to standard error and this raises `EOFError`.
    """
    with _start_worker(contender) as worker:
        first, output, megabytes = _run_once(worker)
        warm: list[float] = []
        while first <= timeout and len(warm) < rounds and sum(warm) < 0.25:
            seconds, output, megabytes = _run_once(worker)
            warm.append(seconds)
    return Result(contender.name, output, first, statistics.median(warm or [np.nan]), megabytes)


def _start_worker(contender: Contender) -> subprocess.Popen:
    pipe = subprocess.PIPE
    precision = {"JAX_DEFAULT_MATMUL_PRECISION": contender.precision} if contender.precision else {}
    command = [contender.python, __file__]
    worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=os.environ | precision)
    script = contender.setup.__code__.co_filename
    pickle.dump((script, contender.setup.__name__, contender.arguments), worker.stdin)
    return worker


def _run_once(worker: subprocess.Popen) -> tuple[float, np.ndarray, float]:
    time.sleep(0.05)  # lets the previous contender's threads stop spinning
    worker.stdin.write(b"!")
    worker.stdin.flush()
    return pickle.load(worker.stdout)


def _get_peak_megabytes() -> float:
    """The peak of this process, or of a command that it ran if that is higher."""
    status = Path("/proc/self/status")
    children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    if status.exists():  # on Linux, getrusage also counts the parent's memory
        return max(int(status.read_text().split("VmHWM:")[1].split()[0]), children) / 1024
    return max(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, children) / 1024**2


def _serve_requests() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # library output must not reach the reply pipe
    script, setup, arguments = pickle.load(sys.stdin.buffer)
    spec = importlib.util.spec_from_file_location("benchmark", script)
    module = sys.modules["benchmark"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    work = getattr(module, setup)(**arguments)
    while sys.stdin.buffer.read(1):
        start = time.perf_counter()
        output = work()
        output = np.asarray(output.cpu() if hasattr(output, "cpu") else output)
        pickle.dump((time.perf_counter() - start, output, _get_peak_megabytes()), replies)
        replies.flush()


if __name__ == "__main__":
    _serve_requests()
