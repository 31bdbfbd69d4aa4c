"""A summary of a model that has none of its training values. The attribute names are keys of JSON output."""

from msgspec import Struct

from ..history_spec import HistorySpec
from ..privacy.sensitive_data import SensitiveData
from ..schema import FieldKind
from .manifest import TrainingSummary, ValidationMethod
from .model import Model


class FieldDescription(Struct, frozen=True):
    """One field that a model reads."""

    name: str
    kind: FieldKind
    optional: bool
    category_count: int
    hashed: bool
    sensitive: SensitiveData | None  # the class of the values that the model stores in clear


class ModelDescription(Struct, frozen=True, kw_only=True):
    """What a model is, reads and was trained on."""

    id: str
    format: int
    threshold: float
    objective: str
    classifiers: list[str]
    second_opinion: str
    training: TrainingSummary
    validation: dict[str, float | None]
    validation_method: ValidationMethod
    validation_start_time: float | None
    id_field: str | None
    label_field: str | None
    timezone: str
    history: HistorySpec | None
    fields: list[FieldDescription]
    warnings: list[str]


def describe_model(model: Model) -> ModelDescription:
    """Summarize `model`, with a warning if it stores card numbers or personal data."""
    manifest, schema, sensitive_fields = model.manifest, model.schema, model.sensitive_fields
    field_list = ", ".join(f"{data_class} in {name}" for name, data_class in sensitive_fields.items())
    warning = f"This model holds {field_list}. To remove them, retrain it and delete every copy of its directory."
    return ModelDescription(
        id=model.id,
        format=manifest.format,
        threshold=model.threshold,
        objective=manifest.validation.objective,
        classifiers=[member.name for member in manifest.ensemble.members],
        second_opinion=manifest.opinion.kind,
        training=manifest.training,
        validation=manifest.validation.metrics,
        validation_method=manifest.validation.method,
        validation_start_time=manifest.validation.start_time,
        id_field=schema.id,
        label_field=schema.label,
        timezone=schema.timezone,
        history=schema.history or None,
        fields=[
            FieldDescription(
                field.name,
                field.kind,
                field.optional,
                len(field.categories),
                field.hashed,
                sensitive_fields.get(field.name),
            )
            for field in schema.fields
        ],
        warnings=[warning] if sensitive_fields else [],
    )
