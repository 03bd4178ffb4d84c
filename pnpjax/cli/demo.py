"""The `demo` command."""

import time
from pathlib import Path
from typing import Annotated

import typer

from pnpjax.cli.messages import error_console
from pnpjax.cli.outputs import check_outputs
from pnpjax.cli.reports import save_report, show_report
from pnpjax.cli.shared import ReportPath
from pnpjax.errors import require_choice


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The figure.")] = Path(
        "pnpjax-demo.png"
    ),
    report: ReportPath = None,
) -> None:
    """Deblur a built-in scene and save a figure."""
    check_outputs([output, report])
    with error_console.status("Deblurring a shaken, noisy picture"):
        from pnpjax import plot
        from pnpjax.plot.figures import FIGURE_EXTENSIONS
        from pnpjax.tasks.demo import NOISE, run_demo

        require_choice("figure extension", output.suffix.lower(), FIGURE_EXTENSIONS)
        start_time = time.perf_counter()
        truth, blurred, restored, chosen = run_demo()
        seconds = time.perf_counter() - start_time
        plot.save(plot.compare({"blurred and noisy": blurred, "restored": restored}, truth), output)
    save_report({**chosen, "figure": output}, report)
    show_report(
        {
            "PSNR before": f"{chosen['PSNR before']:.2f} dB",
            "PSNR after": f"{chosen['PSNR after']:.2f} dB",
            "noise level": f"{chosen['sigma']:.4f} estimated, {NOISE} added",
            "time": f"{seconds:.1f} s, with compilation",
            "figure": output,
            "next": "pnpjax deblur photo.png --psf kernel.csv -o sharp.png",
        }
    )
