"""Text recognition: a line's text, whether it is the expected one, and the character error rate."""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar

from farm.config.answers import Accuracy, ByInput, Reference
from farm.config.fields import AnyCase, Section, Text
from farm.config.inputs import Sample, is_photo
from farm.errors import CaseFailure, UsageError
from farm.results import Check, InputResult
from farm.results.answers import Picture, Span
from farm.tasks.decoded import DecodedTask, result_of, saved_as
from farm.tasks.text.ctc import Blank, Dictionary, Reading, read_line
from farm.tasks.text.lines import Line, read_lines
from farm.tasks.values import Answer, AnswerMatch, Finding, Keep, Outcome, Pairs, Quality, Scorer, Worst
from farm.tasks.vetting import finding
from farm.text import read_text, shown

MAX_DICTIONARY_BYTES = 16 * 1024**2
_METADATA_KEY = "character"


class TextOptions(Section):
    blank: Annotated[Blank, AnyCase] | None = None


class ExpectedText(Section):
    text: ByInput[Text] | None = None


class TextRecognition(DecodedTask[Reading]):
    Options = TextOptions
    Expect = ExpectedText
    metrics: ClassVar = {"cer": Quality("CER", "lower"), "exact_lines": Quality("Exact lines")}
    # PaddleOCR pads with 0 after normalising, which is this grey.
    preprocess_defaults: ClassVar = {
        "letterbox": {"pad": 128, "fit": "height", "rounding": "up", "centre": False}
    }

    @property
    def labels(self) -> None:
        """The file is a dictionary, in which a space or a `#` is a class."""
        return None

    @cached_property
    def dictionary(self) -> Dictionary:
        if path := self.settings.labels:
            try:
                return Dictionary.parse(
                    read_text(path, MAX_DICTIONARY_BYTES), shown(path), self.options.blank
                )
            except UsageError as error:
                raise CaseFailure(str(error)) from None
        if self.model and (held := self.model.metadata.get(_METADATA_KEY)):
            return Dictionary.parse(held, f"the model's metadata '{_METADATA_KEY}'", self.options.blank)
        raise CaseFailure("the model file holds no dictionary", advice="name its file with `labels`")

    def mistakes(self, *, fed: bool = False) -> Iterator[Finding]:
        reads = self.case.samples or self.settings.expect.accuracy
        if self.settings.labels or (fed and reads and self.model):
            yield from finding("labels", self._vet_dictionary)

    def _vet_dictionary(self) -> None:
        dictionary, outputs = self.dictionary, self.model.outputs if self.model else ()
        shape = outputs[0].shape if len(outputs) == 1 and not self.settings.output.shape else None
        if shape and len(shape) == 3 and shape[2] and shape[2] > 1 and not dictionary.fits(shape[1] or 0):
            dictionary.by_class(shape[2])

    def doubts(self) -> Iterator[Finding]:
        accuracy = self.settings.expect.accuracy
        if accuracy and self.settings.labels and not accuracy.function:
            known = set(_plain("".join(self.dictionary.entries)) + " ".join(self.dictionary.entries))
            used = {letter for line in read_lines(accuracy) for letter in _plain(line.text)}
            if unknown := "".join(sorted(used - known)):
                yield (
                    "labels",
                    f"the set has characters that the dictionary lacks, which raises CER: {unknown[:40]}",
                )

    def decode(self, sample: Sample, answer: Answer) -> Reading | None:
        if answer.text is not None and not answer.outputs:
            return Reading(answer.text)
        return super().decode(sample, answer)

    def read(self, sample: Sample, answer: Answer) -> Reading:
        return read_line(self.only_output(answer), self.dictionary)

    def checks(self, outcome: Outcome[Reading | None]) -> Iterator[Check]:
        yield from super().checks(outcome)
        wanted = outcome.sample.pick(self.expected.text)
        if wanted is not None and outcome.result:
            text = outcome.result.text
            detail = f"read '{text}', expected '{wanted}'" if _edits(wanted, text) else None
            yield Check(name="text", value=text, limit=wanted, passed=not detail, detail=detail)

    def score(self, outcome: Outcome[Reading | None], label: str | None = None) -> float | None:
        if label is not None:
            raise CaseFailure("expect.score: a line has one score", advice="remove `label`")
        return outcome.result.score if outcome.result else None

    def match(self, pairs: Pairs, limits: Reference | None) -> AnswerMatch:
        lines = [(ours.sample.name, ours.result.text, theirs.result.text) for ours, theirs in pairs]
        edits = [_edits(theirs, ours) for _, ours, theirs in lines]
        length = sum(max(len(_plain(ours)), len(_plain(theirs))) for _, ours, theirs in lines)
        name, ours, theirs = lines[edits.index(max(edits))]
        why = f"{name} reads '{ours}', and '{theirs}' in {'the reference' if limits else 'the other case'}"
        return AnswerMatch.of_share(
            1 - sum(edits) / max(length, 1), limits.min_match if limits else 1, why, name
        )

    @classmethod
    def changed(cls, old: InputResult, new: InputResult) -> str | None:
        was, now = old.details.get("text"), new.details.get("text")
        if was is None or now is None:
            return super().changed(old, new)
        return f"from '{was}' to '{now}'" if _edits(was, now) else None

    def dead(self, outcome: Outcome[Reading | None]) -> Outcome[Reading | None]:
        return Outcome(outcome.sample, Answer([one.zeroed() for one in outcome.answer.outputs]), Reading(""))

    def restored(self, sample: Sample, saved: InputResult) -> Outcome[Reading | None]:
        text = saved_as(str, saved, "text")
        return Outcome(sample, Answer(text=text), Reading(text))

    def scorer(self, accuracy: Accuracy) -> Scorer[Reading | None]:
        return LineScorer(read_lines(accuracy))

    def details(self, outcome: Outcome[Reading | None]) -> dict[str, Any]:
        return {"text": outcome.result.text} if outcome.result else {}

    def picture(self, sample: Sample, ours: Reading, theirs: Reading | None, keep: Keep) -> Picture:
        if (wanted := sample.pick(self.expected.text)) is not None and not (theirs and wanted == ours.text):
            return _difference(ours.text, wanted, "Expected")
        return _difference(ours.text, theirs.text if theirs else ours.text, "Reference")


class LineScorer(Scorer[Reading | None]):
    def __init__(self, lines: Sequence[Line]) -> None:
        self.samples = [
            Sample(f"{line.path.parent.name}/{line.path.name}", {"": line.path}) for line in lines
        ]
        self._lines = iter(lines)
        self._edits = self._length = self._exact = 0
        self._worst: Worst[tuple[Line, str]] = Worst()

    def add(self, outcome: Outcome[Reading | None]) -> None:
        line, text = next(self._lines), result_of(outcome).text
        edits, length = _edits(line.text, text), len(_plain(line.text))
        self._edits += edits
        self._length += length
        self._exact += not edits
        if edits:
            self._worst.offer((edits / max(length, 1), edits), (line, text))

    def figures(self) -> dict[str, float]:
        return {"cer": self._edits / self._length, "exact_lines": self._exact / len(self.samples)}

    def worst(self, keep: Keep) -> list[InputResult]:
        from farm.tensors.photo import photo_size

        return [
            InputResult(
                name=line.path.name,
                thumbnail=keep(line.path) if is_photo(line.path) else None,
                size=photo_size(line.path) if is_photo(line.path) else None,
                details={"text": text, "label": line.text},
                picture=_difference(text, line.text, "Label"),
            )
            for line, text in self._worst.items
        ]


def _plain(text: str) -> str:
    """Spaces at the ends do not count, nor whether an accent is written apart from its letter."""
    return unicodedata.normalize("NFC", text.strip())


def _edits(wanted: str, text: str) -> int:
    from rapidfuzz.distance import Levenshtein

    return Levenshtein.distance(_plain(wanted), _plain(text))


def _difference(text: str, wanted: str, title: str) -> Picture:
    from rapidfuzz.distance import Levenshtein

    text, wanted, edits = _plain(text), _plain(wanted), _edits(wanted, text)
    if not edits:
        return Picture(summary=f"reads '{text}'" if text else "no text")
    ours, theirs = [], []
    for step in Levenshtein.opcodes(text, wanted):
        same = step.tag == "equal"
        ours.append(Span(text=text[step.src_start : step.src_end], role="found" if same else "false"))
        theirs.append(Span(text=wanted[step.dest_start : step.dest_end], role="found" if same else "missed"))
    return Picture(
        summary=f"{edits} wrong character{'s' * (edits > 1)} in {len(wanted)}",
        texts={
            name: [span for span in spans if span.text] for name, spans in (("Read", ours), (title, theirs))
        },
    )
