import pytest
from starlette.requests import Request

from app.web.controls import ControlForm
from app.web.views.forms import read_form
from app.web.views.view import BadRequestError, parse_fields


async def test_read_form_with_json_body_is_rejected():
    request = Request({"type": "http", "headers": [(b"content-type", b"application/json")]})

    with pytest.raises(BadRequestError, match="a form, not JSON"):
        await read_form(request)


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"command": "pause"}, "`repo` is missing"),
        ({"repo": "a/b", "command": "paws"}, "`command` is not valid"),
    ],
)
def test_parse_fields_with_invalid_field_names_it(fields, expected_message):
    with pytest.raises(BadRequestError, match=expected_message):
        parse_fields(ControlForm, fields)
