"""Time every method through each interface, on whichever backend JAX finds.

    python experiments/benchmarks/suite.py                    # everything that fits the budget
    python experiments/benchmarks/suite.py 'deblur.*small'    # the cases that match
    python experiments/benchmarks/suite.py --resume --page docs/results/methods.md

It needs no network, data or peer. A case is named "JOB METHOD INTERFACE SIZE", and runs in
a process of its own with an empty compilation cache. The defaults go first, so that a run which
the budget cuts short still has them. Results are saved after each case. With an accelerator, the
time goes into compiling on the host, so a case runs for each two of its cores.
"""

import argparse
import json
import math
import os
import pkgutil
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import Contender, measure

RESULTS = Path(__file__).parents[1] / "output" / "suite.json"
REPEAT_TIMEOUT = 10.0  # seconds; a longer first call is not repeated
MARKERS = "<!-- suite -->", "<!-- end of suite -->"


class Case(NamedTuple):
    job: str
    method: str
    interface: str
    size: str

    def __str__(self) -> str:
        return " ".join(filter(None, self))


def list_columns(job: str) -> list[tuple[str, str]]:
    """The interfaces and sizes of a job's methods, or with no job, of a function."""
    return list(product(["job", "command"] if job else ["function"], ["small", "large"]))


def make_loader(directory: str, size: str):
    return lambda name: np.load(Path(directory, size, f"{name}.npy"))


def prepare_cases(directory: str, published: bool):
    """Write the inputs and list the cases. A worker does it, so that the parent holds no device."""
    import jax
    import suite_inputs
    import suite_methods

    suite_inputs.write_inputs(Path(directory))
    rows = [
        (job, method) for job in suite_methods.JOBS for method in suite_methods.list_methods(job)
    ]
    rows += [("", name) for name in suite_methods.list_functions()]
    cases = [
        (job, method, interface, size)
        for job, method in rows
        for interface, size in list_columns(job)
        if published or not suite_methods.needs_download(method.split()[-1])
        if (interface, size) != ("command", "large") or method == "auto"
    ]
    cores = os.process_cpu_count()
    machine = f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, CPU cores: {cores}"
    worker_count = 1 if jax.default_backend() == "cpu" else max(1, cores // 2)
    return lambda: json.dumps([machine, worker_count, cases])


def prepare_function(directory: str, job: str, method: str, size: str):
    import jax
    from suite_methods import list_functions

    work = list_functions()[method](make_loader(directory, size))
    return lambda: bool(jax.tree.leaves(jax.block_until_ready(work())))


def prepare_job(directory: str, job: str, method: str, size: str):
    from suite_methods import JOBS

    entry, load, (name, *kind) = JOBS[job], make_loader(directory, size), job.split()
    run, y = pkgutil.resolve_name(f"pnpjax:{name}"), load(entry.input)
    options = {option: load(name) for option, name in entry.options.items()}
    return lambda: run(*kind, y, method=method, **options)


def prepare_command(directory: str, job: str, method: str, size: str):
    from suite_methods import JOBS

    entry, output_directory = JOBS[job], tempfile.mkdtemp(dir=directory)
    arguments = [sys.executable, "-m", "pnpjax.cli", *entry.command.split(), f"{entry.input}.npy"]
    arguments += [f"--{option}={name}.npy" for option, name in entry.options.items()]
    arguments += ["--method", method, "-o", f"{output_directory}/result.npy"]
    cache = {
        "JAX_COMPILATION_CACHE_DIR": output_directory,
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    settings = {
        "cwd": Path(directory, size),
        "env": os.environ | cache,
        "stdout": subprocess.DEVNULL,
    }
    return lambda: subprocess.run(arguments, check=True, **settings).returncode


def measure_quality(case: Case, output: np.ndarray, directory: str) -> str:
    """PSNR or AUC, which shows that what was timed is a working method."""
    from scipy.stats import mannwhitneyu
    from suite_methods import JOBS

    truth = make_loader(directory, case.size)(JOBS[case.job].truth)
    if JOBS[case.job].truth == "targets":
        hits, others = output[truth > 0], output[truth == 0]
        return f"{mannwhitneyu(hits, others).statistic / (hits.size * others.size):.3f}"
    return f"{-10 * np.log10(np.mean(np.abs(output - truth) ** 2)):.1f} dB"


def run_case(case: Case, directory: str) -> dict:
    setup = {"function": prepare_function, "job": prepare_job, "command": prepare_command}[
        case.interface
    ]
    arguments = {"directory": directory, "job": case.job, "method": case.method, "size": case.size}
    try:
        result = measure(Contender(str(case), setup, arguments), timeout=REPEAT_TIMEOUT)
    except EOFError:
        return {"failed": True}
    return {
        "first": result.first_seconds,
        "warm": None if math.isnan(result.warm_seconds) else result.warm_seconds,
        "megabytes": result.peak_megabytes,
        "quality": measure_quality(case, result.output, directory)
        if case.interface == "job"
        else "",
    }


def format_two_digits(value: float) -> str:
    return np.format_float_positional(value, 2, fractional=False, trim="-")


def format_cell(result: dict | None) -> str:
    if result is None or "failed" in result:
        return "" if result is None else "failed"
    warm = "–" if result["warm"] is None else format_two_digits(result["warm"])
    return f"{result['first']:.1f} / {warm} / {result['megabytes']:.0f}"


def format_tables(machine: str, cases: list[Case], results: dict[str, dict]) -> str:
    """Markdown: a table for each job, and one for the functions."""
    rows = defaultdict(list)
    for job, method in dict.fromkeys(case[:2] for case in cases if str(case) in results):
        name, *kind = job.split() or [""]
        row_results = [results.get(str(Case(job, method, *column))) for column in list_columns(job)]
        quality = (row_results[0] or {}).get("quality", "")
        labels = [", ".join([*kind, f"`{method}`"]), quality] if job else [method]
        rows[name].append([*labels, *map(format_cell, row_results)])
    lines = [f"{machine}. Each cell is first call (s) / warm (s) / peak memory (MB)."]
    for name, body in rows.items():
        titles = [f"{interface.capitalize()}, {size}" for interface, size in list_columns(name)]
        titles = [f"`{name}`", "Quality, small", *titles] if name else ["", *titles]
        lines += ["", *(f"| {' | '.join(row)} |" for row in [titles, ["---"] * len(titles), *body])]
    return "\n".join(lines)


def get_priority(case: Case) -> tuple:
    return case.method != "auto", case.interface == "command", case.size == "large"


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("pattern", nargs="?", default="", help="a regular expression that selects cases")
    add("--budget", type=float, default=570, help="start no case after this many seconds")
    add("--resume", action="store_true", help="run only the cases that have no saved result")
    add("--published", action="store_true", help="also time methods that download weights")
    add("--results", type=Path, default=RESULTS, help="where results are saved")
    add("--page", type=Path, help="a Markdown page in which to replace the tables")
    options = parser.parse_args(arguments)

    deadline = time.monotonic() + options.budget
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    saved = json.loads(options.results.read_text()) if options.results.exists() else {}
    options.results.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as directory:
        listing = Contender(
            "survey", prepare_cases, {"directory": directory, "published": options.published}
        )
        machine, worker_count, rows = json.loads(measure(listing, timeout=0).output.item())
        cases, results = [Case(*row) for row in rows], saved.setdefault(machine, {})
        selected = [case for case in cases if re.search(options.pattern, str(case))]
        if not selected:
            parser.error(f"no case matches {options.pattern!r}; one is {str(cases[0])!r}")
        if not options.resume:
            for case in selected:
                results.pop(str(case), None)
        pending = [case for case in selected if "first" not in results.get(str(case), {})]
        pending.sort(key=get_priority)

        def run_before_deadline(case: Case) -> dict | None:
            return run_case(case, directory) if time.monotonic() < deadline else None

        with ThreadPoolExecutor(worker_count) as pool:
            for case, result in zip(pending, pool.map(run_before_deadline, pending), strict=True):
                if result:
                    results[str(case)] = result
                    print(f"{case}: {format_cell(result)}", file=sys.stderr)
                    options.results.write_text(json.dumps(saved, indent=1))

    text = format_tables(machine, cases, results)
    print(text)
    if options.page:
        before, _, after = re.split("|".join(MARKERS), options.page.read_text("utf-8"))
        options.page.write_text(f"{before}{MARKERS[0]}\n\n{text}\n\n{MARKERS[1]}{after}", "utf-8")
    if remaining_count := sum(str(case) not in results for case in selected):
        print(f"The budget left {remaining_count} cases to do; add --resume.", file=sys.stderr)
    return int(any("failed" in results.get(str(case), {}) for case in selected))


if __name__ == "__main__":
    sys.exit(main())
