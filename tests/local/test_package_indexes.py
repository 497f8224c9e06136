import pytest

from app.local import package_indexes
from app.local.package_indexes import add_user_indexes
from app.settings.sections.sandbox import SandboxSettings
from tests.support.repositories.git import write_files

URL = "https://mirror.example/simple"


@pytest.fixture
def build_settings(tmp_path, monkeypatch):
    monkeypatch.setattr(package_indexes, "SYSTEM_CONFIG_DIRECTORY", tmp_path / "etc")

    def build(files, variables=None, **settings):
        write_files(tmp_path, files)
        environment = {"HOME": str(tmp_path), **(variables or {})}
        return add_user_indexes(SandboxSettings(**settings), environment)

    return build


@pytest.mark.parametrize(
    ("path", "text", "expected_variable"),
    [
        ("etc/pip.conf", f"[global]\nindex-url = {URL}", "PIP_INDEX_URL"),
        (".pip/pip.conf", f"\ufeff[install]\r\nindex_url = {URL}\r\n", "PIP_INDEX_URL"),
        (
            ".config/pip/pip.conf",
            f"[global]\nextra-index-url =\n  file:///wheels\n  {URL}",
            "PIP_EXTRA_INDEX_URL",
        ),
        (".config/uv/uv.toml", f'[[index]]\nurl = "{URL}"\ndefault = true', "UV_DEFAULT_INDEX"),
        (".config/uv/uv.toml", f'[[index]]\nurl = "{URL}"', "UV_INDEX"),
        (".config/uv/uv.toml", f'[pip]\nindex-url = "{URL}"', "UV_DEFAULT_INDEX"),
        (".npmrc", f"; a comment\r\nregistry = {URL}\r\nfund=false", "npm_config_registry"),
        (".npmrc", f'@acme:registry="{URL}"', "npm_config_@acme:registry"),
    ],
)
def test_user_indexes_are_read_from_config_files(build_settings, path, text, expected_variable):
    settings = build_settings({path: text.encode()})
    assert settings.setup_env == {expected_variable: URL}
    assert URL in settings.allowed_indexes


def test_user_indexes_variable_overrides_config_file(build_settings):
    settings = build_settings(
        {".npmrc": "registry=https://a.example"}, {"NPM_CONFIG_REGISTRY": URL}
    )
    assert settings.setup_env == {"npm_config_registry": URL}


def test_user_indexes_malformed_config_files_are_ignored(build_settings):
    files = {".pip/pip.conf": "index-url", ".config/uv/uv.toml": "index = 3", ".npmrc": "="}
    assert build_settings(files).setup_env == {}


def test_user_indexes_password_stays_out_of_setup_env(build_settings):
    settings = build_settings({}, {"GOPROXY": "https://user:dummy@mirror.example"})
    assert settings.setup_env == {"GOPROXY": "https://mirror.example"}
    assert "dummy" not in repr(settings)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {".pip/pip.conf": "[global]\nindex-url = https://me:du%40mmy@mirror.example/simple"},
            [("https://mirror.example", "me", "du@mmy")],
        ),
        (
            {".npmrc": "registry=https://a.example/npm\n//a.example/npm/:_authToken=${TOKEN}"},
            [("https://a.example/npm", None, "dummy")],
        ),
        (
            {".npmrc": "@acme:registry=https://a.example/npm/\n//a.example/:_auth=bWU6ZHVtbXk="},
            [("https://a.example", "me", "dummy")],
        ),
        ({".npmrc": "registry=https://a.example/\n//b.example/:_authToken=dummy"}, []),
    ],
)
def test_user_indexes_logins_become_credentials(build_settings, files, expected):
    credentials = build_settings(files, {"TOKEN": "dummy"}).index_credentials
    assert [(entry.url, entry.username, entry.get_secret()) for entry in credentials] == expected
