import base64
import traceback

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from app.core.errors import JanitorError
from app.settings.environment import Environment

KEY = rsa.generate_private_key(65537, 2048)
NO_ENCRYPTION = serialization.NoEncryption()


def encode_pem(
    key=KEY, key_format=serialization.PrivateFormat.TraditionalOpenSSL, encryption=NO_ENCRYPTION
):
    return key.private_bytes(serialization.Encoding.PEM, key_format, encryption).decode()


PEM = encode_pem()
VALID_KEY_FORMS = {
    "unmodified": PEM,
    "escaped": PEM.replace("\n", "\\n"),
    "escaped twice": PEM.replace("\n", "\\\\n"),
    "CRLF": PEM.replace("\n", "\r\n"),
    "escaped CRLF in quotes": '"' + PEM.replace("\n", "\\r\\n") + '"',
    "single quotes": f"'{PEM}'",
    "one line": PEM.replace("\n", " "),
    "base64": base64.b64encode(PEM.encode()).decode(),
    "wrapped base64 in quotes": '"' + base64.encodebytes(PEM.encode()).decode() + '"',
    "no armour": "".join(PEM.splitlines()[1:-1]),
}
INVALID_KEYS_BY_MESSAGE = {
    "truncated": PEM[:900],
    "public key": KEY.public_key()
    .public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    .decode(),
    "passphrase": encode_pem(encryption=serialization.BestAvailableEncryption(b"words")),
    "not an RSA key": encode_pem(ec.generate_private_key(ec.SECP256R1())),
    "SSH key": encode_pem(key_format=serialization.PrivateFormat.OpenSSH),
    "not a private key": "hunter2-hunter2-é",
    "looks like a path": "/keys/app.private-key.pem",
}


@pytest.mark.parametrize("form", VALID_KEY_FORMS)
def test_private_key_in_any_form_normalizes_to_same_pem(form):
    environment = Environment.load({"JANITOR_PRIVATE_KEY": VALID_KEY_FORMS[form]})

    assert environment.private_key.get_secret_value() == PEM


@pytest.mark.parametrize("expected_message", INVALID_KEYS_BY_MESSAGE)
def test_invalid_private_key_error_gives_remedy_and_omits_key(expected_message):
    value = INVALID_KEYS_BY_MESSAGE[expected_message]
    with pytest.raises(
        JanitorError, match=f"JANITOR_PRIVATE_KEY .*{expected_message}.*JANITOR_PRIVATE_KEY_FILE"
    ) as caught:
        Environment.load({"JANITOR_PRIVATE_KEY": value})
    assert max(value.splitlines(), key=len) not in "".join(traceback.format_exception(caught.value))


def test_environment_normalizes_loosely_formatted_values():
    environment = Environment.load(
        {
            "JANITOR_APP_ID": " 123\r",
            "JANITOR_ALLOWED_OWNERS": "Acme, @Tools acme,",
            "JANITOR_GITHUB_API_URL": "https://git.example/api/v3/",
            "JANITOR_WEBHOOK_SECRET": "",
            "JANITOR_STATE_DIR": "state",
            "JANITOR_LOG_FORMAT": "JSON",
        }
    )
    assert (environment.app_id, environment.allowed_owners) == ("123", ("acme", "tools"))
    assert environment.github_api_url == "https://git.example/api/v3"
    assert environment.webhook_secret is None
    assert environment.state_dir.is_absolute()
    assert environment.log_format == "json"


def test_environment_load_reads_only_given_variables(monkeypatch):
    monkeypatch.setenv("JANITOR_MODEL", "ambient")
    assert Environment.load({}).model is None
    assert Environment().model is None
    assert Environment.load().model == "ambient"


@pytest.mark.parametrize(
    "variables",
    [
        {"JANITOR_APP_ID": "hunter2"},
        {"JANITOR_LOG_FORMAT": "hunter2"},
        {"JANITOR_MODEL_URL": "hunter2.example/v1"},
        {"JANITOR_MODEL_URL": "http://[hunter2"},
        {"JANITOR_ALLOWED_OWNERS": "acme/hunter2"},
        {"JANITOR_DATABASE_URL": "mysql://user:hunter2@db/x"},
        {"JANITOR_WEBHOOK_SECRET_FILE": "hunter2"},
        {"JANITOR_WEBHOOK_SECRET_FILE": "/dev/null"},
        {"JANITOR_MODEL_KEY": "hunter2", "JANITOR_MODEL_KEY_FILE": "key"},
    ],
)
def test_invalid_variable_error_names_variable_and_omits_value(variables):
    with pytest.raises(JanitorError, match=next(iter(variables))) as caught:
        Environment.load(variables)
    assert "hunter2" not in str(caught.value)


@pytest.fixture
def environment_with_secrets(tmp_path):
    files = {
        "JANITOR_PRIVATE_KEY": PEM,
        "JANITOR_WEBHOOK_SECRET": "hook-value",
        "PROVIDER": "provider-value",
    }
    for name, value in files.items():
        (tmp_path / name).write_text(value + "\n", encoding="utf-8-sig", newline="\r\n")
    return Environment.load(
        {f"{name}_FILE": str(tmp_path / name) for name in files}
        | {
            "OPENAI_API_KEY": "usual-value",
            "JANITOR_DATABASE_URL": "postgresql://u:p%40ssword@db/x",
            "LANG": "C",
        }
    )


def test_read_secret_reads_file_variable(environment_with_secrets):
    assert environment_with_secrets.read_secret("PROVIDER") == "provider-value"
    assert environment_with_secrets.read_secret("ABSENT") is None


def test_list_secrets_returns_only_secret_values(environment_with_secrets):
    environment_with_secrets.read_secret("PROVIDER")
    expected_secrets = {
        PEM,
        PEM.splitlines()[3],
        "hook-value",
        "provider-value",
        "usual-value",
        "p@ssword",
    }

    secrets = set(environment_with_secrets.list_secrets())

    assert expected_secrets <= secrets
    assert "C" not in secrets


def test_list_secret_files_returns_only_secret_variables(environment_with_secrets, tmp_path):
    assert environment_with_secrets.list_secret_files() == [
        tmp_path / "JANITOR_PRIVATE_KEY",
        tmp_path / "JANITOR_WEBHOOK_SECRET",
    ]


def test_environment_repr_omits_secrets(environment_with_secrets):
    text = repr(environment_with_secrets)

    assert not any(fragment in text for fragment in ("-value", "ssword", "BEGIN"))
