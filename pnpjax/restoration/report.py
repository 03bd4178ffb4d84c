"""The report that every one-call job returns."""

from collections.abc import Mapping, Sequence
from typing import Any, Self


class Report(dict[str, Any]):
    """What a job estimated and chose: a dictionary of JSON values, with typed attribute access.

    Each job adds entries of its own. Where channels or slices are solved separately, a
    per-solve entry is a list. An attribute that is listed here is `None` if the job omits it.

    Attributes:
        method: The name of the method or denoiser.
        sigma: The noise level, in the units of the input.
        sigma_estimated: False if the caller gave `sigma`.
        noise: The fields of the `NoiseModel`.
        steps: The number of solver steps.
        residual: The RMS of Ax − y over the valid measurements, in the units of the input.
        certificate: For `method="convergent"`, the guarantee and its hypotheses.
        warning: The text of the warning that the job issued.

    Example:
        >>> import json, numpy as np
        >>> report = Report(method="tv", sigma=np.float32(0.5))
        >>> report.sigma, report["method"], json.dumps(report)
        (0.5, 'tv', '{"method": "tv", "sigma": 0.5}')
    """

    method: str
    sigma: float | list[float] | None
    sigma_estimated: bool | None
    noise: dict[str, Any] | list[dict[str, Any]] | None
    steps: int | list[int] | None
    residual: float | list[float] | None
    certificate: dict[str, Any] | list[dict[str, Any]] | None
    warning: str | None

    def __init__(self, entries: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        super().__init__(_to_builtin({**(entries or {}), **named}))

    @classmethod
    def stack(cls, reports: Sequence[Mapping[str, Any]]) -> Self:
        """A single report unchanged; several as one whose entries are lists."""
        if len(reports) == 1:
            return cls(reports[0])
        keys = dict.fromkeys(key for report in reports for key in report)
        return cls({key: [report.get(key) for report in reports] for key in keys})

    def __getattr__(self, name: str) -> Any:
        if name in self or name in Report.__annotations__:
            return self.get(name)
        raise AttributeError(f"the report has no entry {name!r}")

    def __or__(self, other: Mapping[str, Any]) -> Self:  # pyright: ignore[reportIncompatibleMethodOverride]
        return type(self)({**self, **other})


def _to_builtin(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _to_builtin(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_builtin(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value
