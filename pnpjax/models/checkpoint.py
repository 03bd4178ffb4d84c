"""The state of a training run, on disk."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pnpjax.errors import InputError
from pnpjax.io.atomic import PathLike, check_destination
from pnpjax.io.guards import wrap_io_errors
from pnpjax.models.tensors import collect_arrays, fill_tree, read_tensors, write_tensors

if TYPE_CHECKING:
    from pnpjax.training import TrainingState

_KIND = "a training checkpoint"


class Checkpoint:
    """One file that holds a run's latest state, for `pnpjax.training.fit`.

    It is replaced atomically, so a kill at any moment leaves a state that can be resumed.

    Args:
        path: The file. If it exists, the run continues from it.
        settings: JSON values that define the run. A file with other settings is refused.

    >>> import tempfile, numpy as np
    >>> from pnpjax.training import TrainingState
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     checkpoint = Checkpoint(f"{directory}/run", {"rate": 0.1})
    ...     checkpoint.save(TrainingState(np.ones(2), (), None, step=40))
    ...     checkpoint.restore(TrainingState(np.zeros(2), (), None, step=0)).step
    40
    """

    def __init__(self, path: PathLike, settings: Mapping[str, Any] | None = None) -> None:
        self.path = Path(path).expanduser()
        check_destination(self.path)
        self.settings = json.loads(json.dumps(dict(settings or {})))

    def save(self, state: "TrainingState") -> None:
        description = {"step": state.step, "settings": self.settings}
        write_tensors(self.path, _KIND, collect_arrays(state), description)

    def restore(self, fresh: "TrainingState") -> "TrainingState":
        """The saved state, in the structure of `fresh`; or `fresh`, if there is no file yet."""
        if not self.path.exists():
            return fresh
        with wrap_io_errors("resume from", self.path):
            arrays, description = read_tensors(self.path, _KIND)
            saved, step = description["settings"], description.get("step")
            if type(step) is not int or step < 0:
                raise InputError("it is damaged: its step is not a count")
            for name in sorted({*saved, *self.settings}):
                if saved.get(name) != self.settings.get(name):
                    raise InputError(
                        f"it belongs to a run with {name} = {saved.get(name)}, not "
                        f"{self.settings.get(name)}; restore that setting, or delete the file"
                    )
            return fill_tree(fresh, arrays)._replace(step=step)
