"""Takes the frames of a stream out of a tool's output as it arrives, so that none is held or lost."""

import base64
import itertools
import re
import struct
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator

from farm.config.parse import Parse
from farm.errors import CaseFailure
from farm.results import Metric
from farm.runtimes.common.logs import Transcript
from farm.runtimes.common.parse_metrics import read_metrics
from farm.runtimes.common.patterns import milliseconds
from farm.runtimes.job import Stream
from farm.text import size_text

_LONGEST_WAIT = 1 << 16  # bytes that are held back for the rest of a line or an iteration
_MOST_KEPT = 4 << 20
_LATER_DECIMALS = re.compile(r"(?<=\.\d)\d+")
_TROUBLE = re.compile(r"(?i:error|fatal|mismatch)[^\d\n]{0,40}|^E [^\d\n]{0,40}", re.MULTILINE)


class _Sieve(ABC):
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.failure: CaseFailure | None = None
        self._pending = b""

    def take(self, data: bytes) -> None:
        self._pending += data
        if end := self._whole(self._pending) or (len(self._pending) > _LONGEST_WAIT and self._forced_end()):
            text, self._pending = self._pending[:end].decode(errors="replace"), self._pending[end:]
            self._sift(text)

    def _forced_end(self) -> int:
        return self._pending.rfind(b"\n") + 1 or (
            len(self._pending) if len(self._pending) > _MOST_KEPT else 0
        )

    def _whole(self, data: bytes) -> int:
        """How many bytes can be read now."""
        return data.rfind(b"\n") + 1

    @abstractmethod
    def _sift(self, text: str) -> None: ...


class FrameSieve(_Sieve):
    """For the pushed script, which prints batches of each frame's time and wait as packed floats."""

    def __init__(self, stream: Stream, mark: str) -> None:
        super().__init__(stream)
        self._batch = re.compile(rf"\n?{re.escape(mark)}([\w+/=]*)\r*\n")
        self._kept = ""

    def _sift(self, text: str) -> None:
        for batch in self._batch.findall(text):
            try:
                ms, waited = zip(*struct.iter_unpack("<2f", base64.b64decode(batch)), strict=True)
            except (ValueError, struct.error):
                self.failure = CaseFailure("some of the stream's frames arrived damaged")
            else:
                self.stream.add(ms, waited)
        rest = self._batch.sub("", text)
        self._kept += rest if rest.strip() and len(self._kept) < _MOST_KEPT else ""

    def rest(self) -> str:
        return self._kept + self._pending.decode(errors="replace")


class PatternSieve(_Sieve):
    """For a `command`. Besides the first and last, it keeps each piece of output that says something new."""

    def __init__(self, stream: Stream, parse: Parse, warmup: int) -> None:
        super().__init__(stream)
        self._parse, self._to_drop = parse, warmup
        self._kept: list[str] = []
        self._size = 0
        self._latest = ""
        self._seen: set[Hashable] = set()
        self.metrics: dict[str, Metric] = {}  # the worst reading of each

    def _whole(self, data: bytes) -> int:
        """Where answers are printed, a piece ends with a time, so that no list of classes is cut in two."""
        end = data.rfind(b"\n") + 1
        if not (self._parse.topk or self._parse.box):
            return end
        for line in reversed(data[:end].splitlines(keepends=True)[-1000:]):
            if self._find(Transcript(line.decode(errors="replace")), self._parse.sample):
                return end
            end -= len(line)
        return 0

    def _sift(self, text: str) -> None:
        if self.failure:
            return
        printed = Transcript(text)
        try:
            ms = [milliseconds(found, self._parse) for found in printed.find(self._parse.sample)]
            for metric in read_metrics(self._parse.metrics, [printed], worst=True)[0]:
                self.metrics[metric.name] = metric.worse(self.metrics.get(metric.name, metric))
            news = set(self._statements(printed, text)) - self._seen
        except CaseFailure as failure:
            self.failure = failure
            return
        is_warmup, dropped = self._to_drop > 0, min(self._to_drop, len(ms))
        self._to_drop -= dropped
        if ms[dropped:]:
            self.stream.add(ms[dropped:], None)
        if news and self._size > _MOST_KEPT:
            what = f"its answers or errors kept changing, past the limit of {size_text(_MOST_KEPT)} of them"
            self.failure = CaseFailure(what, advice="feed it one input, or remove parse.topk and parse.box")
        elif news or (is_warmup and self._size < _MOST_KEPT / 2):
            self._seen |= news
            self._kept.append(text)
            self._size += len(text)
            self._latest = ""
        else:
            self._latest = text

    def _statements(self, printed: Transcript, text: str) -> Iterator[Hashable]:
        """What a piece says, apart from its costs. A key of `parse` stands for its pattern's first match."""
        parse = self._parse
        keys = ("sample", "error", "lab_error", "npu", "gpu", "partial", "done")
        yield from (key for key in keys if key not in self._seen and printed.find(getattr(parse, key)))
        yield from ((words,) for words in _TROUBLE.findall(text))
        for pattern in (parse.topk, parse.box):
            answers = [tuple(found.groups()) for found in printed.find(pattern)]
            if self._size > _MOST_KEPT / 2:  # scores that jitter must not fill the rest
                answers = [tuple(_LATER_DECIMALS.sub("", part or "") for part in one) for one in answers]
            yield from itertools.pairwise([None, *answers])
        if parse.box and not printed.find(parse.box):
            yield ("no box",)
        yield from (("metric", name) for name in self.metrics)

    def _find(self, printed: Transcript, pattern: str | None) -> bool:
        try:
            return not self.failure and bool(printed.find(pattern))
        except CaseFailure as failure:
            self.failure = failure
            return False

    def rest(self) -> str:
        return "".join([*self._kept, self._latest, self._pending.decode(errors="replace")])
