"""Library errors name an option as a flag under the CLI, and as a keyword in the Python API."""

import pytest

from fraudline.cli.main import format_flag
from fraudline.replay import api


@pytest.mark.parametrize(
    ("name", "value", "expected_flag"),
    [
        ("date_order", None, "--date-order"),
        ("objective", "cost", "--objective cost"),
        ("seed", 0, "--seed 0"),
        ("label", "is fraud", "--label 'is fraud'"),
    ],
)
def test_option_is_formatted_as_a_shell_quoted_flag(name, value, expected_flag):
    assert format_flag(name, value) == expected_flag


@pytest.mark.parametrize(
    ("name", "value", "expected_flag", "expected_keyword"),
    [("day", "2-1", "--day 2-1", "`day='2-1'`"), ("timezone", "Not/AZone", "--timezone", "`timezone`")],
)
def test_library_error_names_the_flag_in_the_cli_and_the_keyword_in_the_api(
    cli, synthetic_csv, synthetic_model, name, value, expected_flag, expected_keyword
):
    with pytest.raises(api.InputError) as error_info:
        api.score(api.load_model(synthetic_model), synthetic_csv, **{name: value})
    api_message = str(error_info.value)
    assert expected_keyword in api_message
    assert "--" not in api_message

    result = cli("score", synthetic_csv, "--model", synthetic_model, f"--{name}", value, fails=True)
    assert result.stderr == f"Error: {api_message.replace(expected_keyword, expected_flag)}\n"
