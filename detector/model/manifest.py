"""The manifest of a model directory, and the names of the files that it lists."""

from typing import Literal

from msgspec import Struct

from ..drift.detection import DriftReference
from ..features.scaling import Scaling
from ..schema import Schema
from .ensemble import Ensemble
from .second_opinion import OpinionScale

MODEL_FORMAT = 2  # the format that this version writes, and the newest that it reads
ENCODER_FILE = "encoder.onnx"
OPINION_GRAPH_FILE = "opinion.onnx"
OPINION_FOREST_FILE = "opinion.npy"

type ValidationMethod = Literal["random", "out-of-time"]


def get_forest_filename(member_name: str) -> str:
    """Return the name of the file that stores the forest of the ensemble member `member_name`."""
    return f"{member_name}.npy"


class ValidationSummary(Struct, frozen=True, omit_defaults=True, rename={"metrics": "figures"}):
    """The model's performance on out-of-sample predictions."""

    objective: str  # the objective that selected the threshold
    metrics: dict[str, float | None]
    legitimate: list[int]  # the histogram of the legitimate rows' probabilities on PROBABILITY_GRID
    fraud: list[int]  # the same histogram for the frauds
    # The rows from this time on were each predicted from earlier rows. None means that rows were held out at random.
    start_time: float | None = None

    @property
    def method(self) -> ValidationMethod:
        """How the validation rows were held out."""
        return "random" if self.start_time is None else "out-of-time"


class TrainingSummary(Struct, frozen=True, rename={"row_count": "rows", "fraud_count": "frauds"}):
    """The model's training data and options."""

    sources: tuple[str, ...]  # file names, without their directories
    row_count: int  # the labelled rows; format 1 also counts unlabelled rows
    fraud_count: int
    first_time: float | None
    last_time: float | None
    options: dict[str, object]


class Manifest(Struct, frozen=True, kw_only=True, rename={"ensemble": "blend"}):
    """The JSON part of a model. It has no creation date, so the same rows and seed produce the same bytes."""

    format: int
    threshold: float
    training: TrainingSummary
    schema: Schema
    scalings: tuple[Scaling, ...]
    ensemble: Ensemble
    opinion: OpinionScale
    validation: ValidationSummary
    drift: DriftReference


def list_scoring_files(manifest: Manifest) -> list[str]:
    """Return the names of the files that scoring reads, if the model of `manifest` has them."""
    forest_files = [get_forest_filename(member.name) for member in manifest.ensemble.members]
    return [ENCODER_FILE, *forest_files, OPINION_GRAPH_FILE, OPINION_FOREST_FILE]
