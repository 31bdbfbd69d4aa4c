"""The result type that all training recipes return."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ....detector.arrays import Floats
from ....detector.model.ensemble import Ensemble
from ....detector.model.forest import Forest
from ..target_encoding import TargetEncodings


@dataclass(frozen=True)
class RecipeResult:
    """The components of a fitted classifier, and its out-of-sample predictions."""

    # A serialized ONNX model.
    encoder: bytes
    # One forest per member of `ensemble`, in the same order.
    forests: Sequence[Forest]
    ensemble: Ensemble
    # Each row's probability from forests that were not fitted on it, or NaN if the row was never held out.
    out_of_sample_probability: Floats
    # Each row's probability from forests that were fitted on earlier rows only, or NaN for the earliest rows. It is
    # None if the rows were not split by time.
    out_of_time_probability: Floats | None = None
    # The encodings whose inputs `encoder` takes after those that the recipe was given.
    target_encodings: TargetEncodings = field(default_factory=dict)
