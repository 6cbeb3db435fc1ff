"""A CTC model's dictionary, and its output as text."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, Self

from farm.errors import CaseFailure
from farm.tensors.raw import Tensor

Blank = Literal["first", "last"]


@dataclass(frozen=True)
class Reading:
    text: str
    score: float | None = None  # the mean probability of its characters


@dataclass(frozen=True)
class Dictionary:
    entries: Sequence[str]
    source: str  # names it in a message
    blank: Blank | None = None

    @classmethod
    def parse(cls, text: str, source: str, blank: Blank | None = None) -> Self:
        """One entry a line, or all characters on one line. A line that is only a space is an entry."""
        lines = text.rstrip("\n").split("\n")
        if all(line.endswith(" ") for line in lines) and len(lines) > 1:  # padded by an editor
            lines = [line.rstrip(" ") or " " for line in lines]
        entries = list(lines[0]) if len(lines) == 1 else lines
        if not entries:
            raise CaseFailure(f"{source}: holds no characters; write one a line")
        return cls(entries, source, blank)

    def fits(self, classes: int) -> bool:
        return 0 <= classes - len(self.entries) <= 2

    def by_class(self, classes: int) -> list[str]:
        """Each class's text. The blank's is empty."""
        lines, entries = len(self.entries), list(self.entries)
        what = f"{self.source}: has {lines} entries, and the model's {classes} classes take {classes - 2}"
        why, fix = ["the other two are the blank and the space"], "use the model's own dictionary"
        if not self.fits(classes):
            raise CaseFailure(what, evidence=why, advice=f"{fix}, and keep any line that is only a space")
        if classes == lines + 2:
            entries.append(" ")
        elif self.blank is None:
            # One line too many looks like a model that has no class for the space.
            other = "adds no space" if classes > lines else "has its blank in the file"
            fix += f" or, if the model {other}, set task_options.blank to first or last"
            raise CaseFailure(what, evidence=why, advice=fix)
        elif classes == lines:
            del entries[-1 if self.blank == "last" else 0]
        return [*entries, ""] if self.blank == "last" else ["", *entries]


def read_line(tensor: Tensor, dictionary: Dictionary) -> Reading:
    """Each step's best class. Repeats merge before blanks go, or a double letter would be lost."""
    import numpy as np

    from farm.tasks.detect.decoding import are_scores, softmax

    values = tensor.real().squeeze()
    if values.ndim <= 1 and "int" in tensor.dtype and not tensor.scale and tensor.shape:
        return _from_classes(tensor.raw().ravel().tolist(), dictionary)
    if values.ndim != 2:
        fix = "check output.tensor" if tensor.shape else "set output.shape"
        raise CaseFailure(
            f"text takes scores by step and class, such as [1, 80, 97], "
            f"and the output is {list(tensor.raw().shape)}; {fix}"
        )
    # A dictionary of the wrong length may fit the number of steps, so probabilities decide first.
    is_by_step = are_scores(values) and np.allclose(values.sum(1), 1, atol=0.05)
    if not is_by_step and dictionary.fits(len(values)) and not dictionary.fits(values.shape[1]):
        values = values.T
    texts = dictionary.by_class(values.shape[1])
    best = values.argmax(1)
    starts = [at for at in np.flatnonzero(np.diff(best, prepend=-1)) if texts[best[at]]]
    chances = values[starts] if are_scores(values) else softmax(values[starts])
    score = float(chances.max(1).mean()) if starts else 0.0
    return Reading("".join(texts[best[at]] for at in starts), score)


def _from_classes(best: Sequence[int], dictionary: Dictionary) -> Reading:
    """For a model that ends in the argmax, which hides how many classes it has."""
    if dictionary.blank == "last":
        texts = [*dictionary.entries, ""]
    else:
        texts = dictionary.by_class(len(dictionary.entries) + 2)
    if beyond := [index for index in best if not 0 <= index < len(texts)]:
        raise CaseFailure(
            f"{dictionary.source}: has {len(dictionary.entries)} entries, and the model gave class "
            f"{beyond[0]}; use the dictionary that the model was trained with"
        )
    return Reading("".join(texts[index] for index, _ in groupby(best)))
