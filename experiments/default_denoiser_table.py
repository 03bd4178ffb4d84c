"""Mean PSNR of the default denoiser and of FFDNet, on Set12 and Set3c.

python experiments/default_denoiser_table.py
"""

import functools

from published_denoisers import compute_mean_psnr

import pnpjax as pj

CASES = [("set12", 15), ("set12", 25), ("set12", 50), ("set12", 75), ("set3c", 25)]

if __name__ == "__main__":
    print("| Images | σ (of 255) | default | FFDNet |\n|---|---|---|---|")
    for images, level in CASES:
        scores = [
            compute_mean_psnr(
                functools.partial(pj.load_denoiser(name), sigma=level / 255), level, images
            )
            for name in ("default", "ffdnet")
        ]
        print(f"| {images} | {level} | {scores[0]:.3f} | {scores[1]:.3f} |", flush=True)
