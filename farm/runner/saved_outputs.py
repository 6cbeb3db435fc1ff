"""`farm run --save-outputs`: each input's output tensors, in the run's folder."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

from farm.host.files import replacing
from farm.runner.measurement import Measurement
from farm.tensors.raw import Tensor
from farm.text import file_name


def with_saved_outputs(measured: Measurement) -> Measurement:
    """The files sort in the order of the inputs, so that a case's folder can serve as `reference.golden`."""
    folder, saved = measured.plan.context.folder, {}
    outcomes = [outcome for outcome in measured.outcomes if outcome.answer.outputs]
    try:
        for number, outcome in enumerate(outcomes):
            stem = f"{number:0{len(str(len(outcomes)))}}-{file_name(outcome.sample.name)}"
            saved[outcome.sample.name] = f"outputs/{file_name(measured.case.id)}/{stem}.npz"
            _write(folder / saved[outcome.sample.name], outcome.answer.outputs)
    except OSError as error:
        return measured.plus(warnings=[f"its outputs could not be saved: {error.strerror}"])
    if measured.readings and not saved:
        why = f"{measured.case.runtime} gave no raw outputs" if measured.case.samples else "it has no inputs"
        return measured.plus(warnings=[f"no outputs were saved: {why}"])
    return measured.recording(saved_outputs=saved)


def _write(path: Path, tensors: Sequence[Tensor]) -> None:
    """Not `numpy.savez`, which takes an output called `file` for its own argument."""
    from numpy.lib.format import write_array

    names = [tensor.name for tensor in tensors]
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for position, tensor in enumerate(tensors):
            name = tensor.name if tensor.name and names.count(tensor.name) == 1 else f"output_{position}"
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                write_array(file, tensor.raw())
