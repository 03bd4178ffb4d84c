"""Multi-coil MRI on a measured brain, in dB of PSNR against the full root sum of squares.

python experiments/mri_coils.py
"""

import numpy as np

import pnpjax as pj

if __name__ == "__main__":
    pj.io.fetch("instruments/full.hdr")
    y = pj.read(pj.io.fetch("instruments/full.cfl"))

    def combine_coils(kspace):
        images = np.fft.ifft2(kspace, axes=(0, 1), norm="ortho")
        return np.fft.fftshift(np.linalg.norm(images, axis=2))

    expected = combine_coils(y)
    for acceleration, axis in [(2, 0), (2, 1), (3, 0)]:
        index = np.indices(expected.shape)[axis]
        mask = (index % acceleration == 0) | (abs(index - (y.shape[axis] - 1) / 2) < 12)
        results = [
            combine_coils(mask[..., None] * y),
            abs(pj.reconstruct("mri", y, mask, coils=True, real=False)),
            pj.reconstruct("mri", y, mask, coils=True),
        ]
        scores = [
            20 * np.log10(expected.max() / np.mean((x - expected) ** 2) ** 0.5) for x in results
        ]
        cells = " | ".join(f"{score:.1f}" for score in scores)
        print(f"| 1 in {acceleration} of {y.shape[axis]} | {cells} |", flush=True)
