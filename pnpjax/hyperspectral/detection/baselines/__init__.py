"""The comparison detectors, which `pnpjax.hyperspectral.baselines` exports."""
