"""Formats the reasons for a score, for the tables of a report."""

from ...detector.model.explanations import DisplayValue, Reason


def format_reasons(reasons: list[Reason]) -> str:
    """Format `reasons` on one line, with each field's actual and typical value."""
    return "; ".join(
        f"{reason.field} = {_format_field_value(reason.value)} (usually {_format_field_value(reason.typical)})"
        for reason in reasons
    )


def _format_field_value(value: DisplayValue) -> str:
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 10 else f"{value:,.2f}".removesuffix(".00")
    return "empty" if value is None else str(value)
