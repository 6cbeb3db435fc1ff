"""The keys that say how a detector's outputs become boxes."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, ValidationInfo, ValidatorFunctionWrapHandler, field_validator

from farm.config.fields import AnyCase, Count, Fraction, Many, Positive, Section, Text
from farm.config.preprocess import Function
from farm.text import did_you_mean

DECODERS = ("ssd", "yolov5", "yolov8", "yolox", "detr", "rows")
_DECODER_ALIASES = {"yolo11": "yolov8", "yolov11": "yolov8", "yolo8": "yolov8", "yolo5": "yolov5"}


class Detect(Section):
    """How a detector's outputs become boxes. What is left None is read from the outputs."""

    # These describe one export, not the network, so a float reference never inherits them.
    OF_ONE_MODEL: ClassVar[tuple[str, ...]] = ("outputs", "layout", "coordinates", "scores", "end_to_end")

    decoder: Annotated[str, Field(examples=list(DECODERS))] | Function | None = None
    score: Fraction = 0.25
    iou: Fraction = 0.45
    nms: Annotated[Literal["by_class", "any_class"], AnyCase] = "by_class"
    max_boxes: Annotated[int, Field(ge=1, le=10_000)] = 300
    classes: Count | None = None
    outputs: Many[Text] = ()
    layout: Annotated[Literal["nchw", "nhwc"], AnyCase] | None = None
    coordinates: Annotated[Literal["pixels", "fractions", "photo"], AnyCase] | None = None
    scores: Annotated[Literal["logits", "probabilities", "softmax"], AnyCase] | None = None
    end_to_end: bool | None = None
    anchors: tuple[tuple[Positive, ...], ...] = ()

    def for_reference(self, written: Self | None, *, same_model: bool) -> Self:
        """A float model is the same network, but its outputs may be cut and laid out differently."""
        shared = {key: value for key, value in self if same_model or key not in self.OF_ONE_MODEL}
        stated = {key: getattr(written, key) for key in written.model_fields_set} if written else {}
        return self.default().model_copy(update=shared | stated)

    @field_validator("decoder", mode="wrap")
    @classmethod
    def _known(cls, value: Any, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        if value is None or isinstance(value, Function):
            return handler(value)
        if not isinstance(value, str) or ":" in value or value.endswith(".py"):
            return Function.model_validate(value, context=info.context)
        name = _DECODER_ALIASES.get(value.strip().lower(), value.strip().lower())
        if name not in DECODERS:
            raise ValueError(
                f"'{value}' is neither a decoder nor FILE.py:NAME; {did_you_mean(name, DECODERS)}"
            )
        return name

    @field_validator("anchors", mode="before")
    @classmethod
    def _in_pairs(cls, anchors: object) -> object:
        heads = anchors if isinstance(anchors, list | tuple) else [anchors]
        if not all(isinstance(head, list | tuple) and head and len(head) % 2 == 0 for head in heads):
            raise ValueError(
                "give each head a list of widths and heights, as in [[10, 13, 16, 30], [30, 61, 62, 45]]"
            )
        return anchors
