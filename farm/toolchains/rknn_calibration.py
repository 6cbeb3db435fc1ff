"""The samples by which rknn-toolkit2 quantises a model."""

from collections.abc import Iterator
from pathlib import Path

from farm.config.inputs import is_photo
from farm.errors import UsageError
from farm.tasks.listed import is_file, listed_file
from farm.text import read_text, shown
from farm.toolchains.stage import BadBuild, Stage, walk

_LARGEST_LIST = 16 << 20


def staged_dataset(stage: Stage, inputs: int) -> str | None:
    """The toolkit reads a list with a line for each sample, and splits its lines at spaces."""
    if not stage.build.calibration:
        return None
    lines = []
    for sample in (sample for path in stage.build.calibration for sample in _samples(path)):
        if len(sample) != inputs:
            raise BadBuild(
                "calibration",
                f"the model has {inputs} inputs, and {shown(sample[0])} is in a sample of {len(sample)}; "
                "name a .txt list with one file for each input on a line",
            )
        lines.append(
            " ".join(stage.add(file, f"data/{len(stage.files)}{file.suffix.lower()}") for file in sample)
        )
    if not lines:
        raise BadBuild("calibration", "names no photo or .npy file; add some")
    stage.files["dataset.txt"] = "".join(f"{line}\n" for line in lines).encode()
    return "dataset.txt"


def _samples(path: Path) -> Iterator[list[Path]]:
    """A folder or a file of one input each, or a list as Rockchip's examples have it."""
    if path.suffix.lower() != ".txt":
        files = [file for _, file in walk(path)] if path.is_dir() else [path]
        usable = (file for file in files if is_photo(file) or file.suffix.lower() == ".npy")
        yield from ([file] for file in usable if not file.name.startswith("."))
        return
    try:
        lines = read_text(path, _LARGEST_LIST).splitlines()
    except UsageError as error:
        raise BadBuild("calibration", str(error)) from None
    for number, line in enumerate(lines, 1):
        if (line := line.strip()) and not line.startswith("#"):
            yield _listed(line, path, number)


def _listed(line: str, path: Path, number: int) -> list[Path]:
    """One file, whose name may hold spaces, or else one for each input."""
    names = [line] if is_file(listed_file(path.parent, line)) else line.split()
    files = [listed_file(path.parent, name) for name in names]
    for name, file in zip(names, files, strict=True):
        if not is_file(file):
            raise BadBuild(
                "calibration",
                f"{shown(path)}:{number}: '{name[:80]}' does not exist; write it relative to that file",
            )
    return files
