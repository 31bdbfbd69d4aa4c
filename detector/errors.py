"""Errors that a user can fix. Each message names the cause and the fix; any other exception is a bug."""

from collections.abc import Callable

from .privacy.card_numbers import mask_card_numbers

type OptionFormatter = Callable[[str, object | None], str]


class FraudlineError(Exception):
    """Base class of the errors that are shown as one message, without a traceback."""


class InputError(FraudlineError):
    """A file, an option or a model directory is invalid. Any card number in the message is masked."""

    def __init__(self, message: str) -> None:
        super().__init__(mask_card_numbers(message))


class ServiceError(FraudlineError):
    """Kafka, Redis or another program is unavailable or rejected a request."""


def _format_keyword(name: str, value: object | None) -> str:
    return f"`{name}`" if value is None else f"`{name}={value!r}`"


_option_formatter: OptionFormatter = _format_keyword


def format_option(name: str, value: object | None = None) -> str:
    """Format the option `name`, with an optional `value`, for a message.

    The result is a Python keyword argument, such as `day=2`, unless the application has installed its own syntax with
    `set_option_formatter`. Call it when the message is built, not at import.
    """
    return _option_formatter(name, value)


def set_option_formatter(formatter: OptionFormatter) -> None:
    """Make `format_option` delegate to `formatter` for the rest of the process."""
    global _option_formatter
    _option_formatter = formatter
