"""Finds and removes the sensitive values in a manifest. Training stores none, but an older model may have them."""

from collections.abc import Container

from msgspec.structs import replace

from ..drift.detection import DriftReference, get_series_columns
from ..privacy.card_numbers import contains_card_number
from ..privacy.hashing import is_digest
from ..privacy.redaction import REDACTED
from ..privacy.sensitive_data import SensitiveData, classify_column, classify_name
from ..schema import Schema
from .manifest import Manifest


def find_sensitive_fields(manifest: Manifest) -> dict[str, SensitiveData]:
    """Return the class of each field, by name, of which `manifest` stores sensitive values in clear."""
    schema = manifest.schema
    classes = {}
    for column, edges in zip(get_series_columns(schema), manifest.drift.edges, strict=False):
        field = schema.fields[column]
        if field.kind == "category":
            values = [category for category in field.categories if not is_digest(category)]
            if field.hashed and not any(map(contains_card_number, values)):
                continue
        elif field.kind == "number":
            # The median and the deciles are values of training rows.
            numbers = {manifest.scalings[column].typical, *edges}
            values = [str(int(number)) for number in numbers if number.is_integer()]
        else:
            continue
        if data_class := classify_column(field.name, values, is_numeric=field.kind == "number"):
            classes[field.name] = data_class
    return classes


def redact_manifest(manifest: Manifest, sensitive_names: Container[str]) -> tuple[Schema, DriftReference]:
    """Return the schema and drift of `manifest` without card numbers, digests or the values of `sensitive_names`."""
    schema = manifest.schema
    fields = tuple(
        replace(
            field,
            categories=tuple(
                REDACTED if field.name in sensitive_names or is_digest(key) or contains_card_number(key) else key
                for key in field.categories
            ),
        )
        for field in schema.fields
    )
    edges = list(manifest.drift.edges)
    for series_index, column in enumerate(get_series_columns(schema)):
        has_card_edge = any(contains_card_number(f"{edge:.0f}") for edge in edges[series_index])
        if has_card_edge or fields[column].name in sensitive_names:
            edges[series_index] = ()
    return replace(schema, fields=fields), replace(manifest.drift, edges=tuple(edges))


def redact_ids(schema: Schema, ids: list[str | None]) -> list[str | None]:
    """Return `ids` with None instead of each card number, if the id field of `schema` is known to have them.

    Otherwise `ids` are unchanged, since one value cannot show whether it passes the Luhn check by chance.
    """
    if not schema.has_card_number_ids and classify_name(schema.id or "") is not SensitiveData.CARD_NUMBERS:
        return ids
    return [None if value and contains_card_number(value) else value for value in ids]
