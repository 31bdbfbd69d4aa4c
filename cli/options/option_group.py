"""Option groups: flags that are declared once and passed to a command as one object."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import typer

type CommandFunction = Callable[..., None]
type CommandDecorator = Callable[[CommandFunction], CommandFunction]


@dataclass(frozen=True)
class OptionSpec:
    """The declaration of one flag in an option group."""

    value_type: Any
    help_text: str
    metavar: str | None = None
    default: object = None
    environment_variable: str | None = None

    def to_parameter(self, name: str) -> inspect.Parameter:
        """Build the keyword parameter `name`, whose flag is `name` with hyphens for underscores."""
        flag = f"--{name.replace('_', '-')}"
        option = typer.Option(flag, metavar=self.metavar, help=self.help_text, envvar=self.environment_variable)
        annotation = Annotated[self.value_type, option]  # type: ignore[name-defined]
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=self.default, annotation=annotation)


def with_option_group(
    parameter_name: str, factory: Callable[..., object], option_specs: Mapping[str, OptionSpec]
) -> CommandDecorator:
    """Return a decorator that replaces a command's parameter `parameter_name` with the flags in `option_specs`.

    The parameter receives the result of calling `factory` with the flags' values as keyword arguments.
    """

    def decorate_command(command: CommandFunction) -> CommandFunction:
        @functools.wraps(command)
        def run_command(**arguments: Any) -> None:
            group = factory(**{name: arguments.pop(name) for name in option_specs})
            command(**arguments, **{parameter_name: group})

        parameters = [
            *(parameter for name, parameter in inspect.signature(command).parameters.items() if name != parameter_name),
            *(spec.to_parameter(name) for name, spec in option_specs.items()),
        ]
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run_command

    return decorate_command
