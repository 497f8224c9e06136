import shutil
import subprocess

import pytest

from app.core.errors import JanitorError
from app.domain.versions import Version
from app.release.packages import (
    build_version_edits,
    check_stated_version,
    list_files_to_read,
    select_versioned_packages,
)
from tests.support.repositories.git import write_files

OLD = Version(1, 2, 3)
NEW = Version(2, 0, 0)
DYNAMIC = '[project]\nname = "my-pkg"\ndynamic = ["version"]\n'
MODULE = '"""Größe, as of 1.2.3."""\nOTHER = "1.2.3"\n__version__: str = "OWN"\n'


def create_pyproject(settings="", backend="setuptools.build_meta", requires="setuptools"):
    return (
        f'{DYNAMIC}{settings}\n[build-system]\nrequires = ["{requires}"]\n'
        f'build-backend = "{backend}"\n'
    )


# OWN marks the package's version. Every literal 1.2.3 must stay.
LAYOUTS = {
    "setuptools attr": {
        "pyproject.toml": create_pyproject(
            '[tool.setuptools.dynamic]\nversion = {attr = "my_pkg.a.b.__version__"}'
        ),
        "src/my_pkg/a/b.py": "\ufeff" + MODULE,
    },
    "setuptools attr, re-exported": {
        "pyproject.toml": create_pyproject(
            '[tool.setuptools]\npackage-dir = {"" = "code"}\ndynamic.version.attr = "p.V"'
        ),
        "code/p/__init__.py": "from .meta.info import NUMBER as V\n",
        "code/p/meta/info.py": "from ..release import *\n",
        "code/p/release.py": "NUMBER = 'OWN'\n",
    },
    "setuptools file": {
        "pyproject.toml": create_pyproject(
            '[tool.setuptools.dynamic]\nversion = {file = ["meta/V.txt"]}'
        ),
        "meta/V.txt": "OWN\n",
    },
    "setup.cfg attr": {
        "setup.cfg": "[metadata]\nname = a\nversion = attr: a.__version__\n",
        "src/a.py": MODULE,
    },
    "setup.cfg file": {
        "setup.cfg": "[metadata]\nname = a\nversion = file: a/NUMBER\n",
        "a/NUMBER": "OWN",
    },
    "setup.py constant": {"setup.py": 'V = "OWN"\nsetuptools.setup(name="a", version=V)\n'},
    "setup.py import": {
        "setup.py": "import a.b\nsetup(version=a.b.__version__)\n",
        "a/b.py": MODULE,
    },
    "setup.py keywords": {
        "setup.py": 'options = {"name": "a", "version": "OWN"}\nsetup(**options)\n'
    },
    "setup.py exec": {
        "setup.py": (
            'exec(open(join("src", "b", "info.py")).read(), about)\n'
            'setup(version=about["__version__"])\n'
        ),
        "src/b/info.py": MODULE,
    },
    "setup.py function": {
        "setup.py": 'setup(name="A", version=get_version())\n',
        "a/__init__.py": MODULE,
    },
    "hatch": {
        "pyproject.toml": create_pyproject('[tool.hatch.version]\npath = "a/b/c.py"'),
        "a/b/c.py": MODULE,
    },
    "hatch.toml": {
        "pyproject.toml": DYNAMIC,
        "hatch.toml": '[version]\npath = "c.py"\n',
        "c.py": MODULE,
    },
    "flit": {
        "pyproject.toml": create_pyproject(backend="flit_core.buildapi"),
        "src/my_pkg.py": MODULE,
    },
    "pdm": {
        "pyproject.toml": create_pyproject(
            '[tool.pdm]\nversion = {source = "file", path = "c.py"}'
        ),
        "c.py": MODULE,
    },
    "maturin": {
        "pyproject.toml": create_pyproject(
            '[tool.maturin]\nmanifest-path = "rust/Cargo.toml"', "maturin"
        ),
        "rust/Cargo.toml": '[package]\nname = "a"\nversion = "OWN"\npublish = false\n',
        "rust/Cargo.lock": '[[package]]\nname = "a"\nversion = "OWN"\n',
    },
    "scikit-build": {
        "pyproject.toml": create_pyproject(
            '[tool.scikit-build.metadata.version]\ninput = "include/a.h"'
        ),
        "include/a.h": '#define A_VERSION "OWN"\n',
    },
    "meson": {
        "pyproject.toml": create_pyproject(backend="mesonpy"),
        "meson.build": "project('a', 'c',\n  meson_version: '1.2.3',\n  version: 'OWN',\n)\n",
    },
    "setuptools-scm": {"pyproject.toml": create_pyproject(requires="setuptools_scm>=8")},
    "hatch-vcs": {"pyproject.toml": create_pyproject('[tool.hatch.version]\nsource = "vcs"')},
    "versioneer": {"setup.py": 'setup(name="a", version=versioneer.get_version())\n'},
    "uv workspace": {
        "pyproject.toml": (
            '[project]\nname = "root"\nversion = "0.0.0"\n'
            'dependencies = ["my_pkg==OWN", "b==1.2.3"]\n'
        ),
        "packages/a/pyproject.toml": '[project]\nname = "my-pkg"\nversion = "OWN"\n',
    },
    "npm workspaces": {
        "package.json": '{"private": true, "workspaces": ["p/*"]}',
        "p/a/package.json": '{"name": "a", "version": "OWN"}',
        "p/b/package.json": (
            '{"name": "b", "version": "OWN", "dependencies": {"a": "^OWN", "c": "^1.2.3"}}'
        ),
        "package-lock.json": (
            '{"packages": {"p/a": {"version": "OWN"}, '
            '"p/b": {"version": "OWN", "dependencies": {"a": "^OWN"}}}}'
        ),
    },
    "cargo, independent member": {
        "Cargo.toml": (
            '[package]\nname = "a"\nversion = "OWN"\n[dependencies]\n'
            'b = { path = "b", version = "0.4.0" }\n'
        ),
        "b/Cargo.toml": '[package]\nname = "b"\nversion = "0.4.0"\n',
        "fuzz/Cargo.toml": (
            '[target."cfg(unix)".dependencies.x]\npackage = "a"\npath = ".."\nversion = "=OWN"\n'
        ),
        "Cargo.lock": (
            '[[package]]\nname = "a"\nversion = "OWN"\n[[package]]\nname = "b"\n'
            'dependencies = ["a OWN"]\n'
        ),
    },
    "gem": {
        "a-b.gemspec": "spec.version = A::B::VERSION\n",
        "lib/a/b/version.rb": "module A\n  VERSION = 'OWN'.freeze\nend\n",
        "Gemfile.lock": "PATH\n  specs:\n    a-b (OWN)\nGEM\n  specs:\n    c (1.2.3)\n",
    },
    "maven": {
        "pom.xml": "<!-- Größe --><project><parent><artifactId>p</artifactId>"
        "<version>1.2.3</version></parent>\n"
        "<artifactId>a</artifactId>\n<version>OWN</version></project>",
        "b/pom.xml": (
            "<project><parent><artifactId>a</artifactId><version>OWN</version></parent></project>"
        ),
    },
    "gradle": {"gradle.properties": "kotlin.version=1.2.3\nversion=OWN\n"},
    "go": {
        "go.mod": "module a\n",
        "cmd/version.go": 'const Version = "vOWN"\n',
        "web/version.js": 'version = "0.1"',
    },
}


def load_files(files):
    loaded = {}
    while paths := list_files_to_read(files, loaded):
        loaded |= {path: files[path] for path in paths}
    return loaded


def get_edits(files, version=NEW):
    loaded = load_files(files)
    return build_version_edits(loaded, select_versioned_packages(loaded, OLD), version, OLD)


def set_version(files, version):
    return {path: text.replace("OWN", version) for path, text in files.items()}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_build_version_edits_changes_only_own_version(layout, newline):
    files = {path: text.replace("\n", newline) for path, text in LAYOUTS[layout].items()}
    expected = set_version({path: text for path, text in files.items() if "OWN" in text}, "2.0.0")
    assert get_edits(set_version(files, "1.2.3")) == expected


@pytest.mark.parametrize("layout", ["hatch", "maturin", "uv workspace", "gem", "maven"])
def test_check_stated_version_accepts_only_release_version(layout):
    check_stated_version(load_files(set_version(LAYOUTS[layout], "2.0.0")), NEW, OLD)
    with pytest.raises(
        JanitorError, match=r"states the version 1\.2\.3, but the release is 2\.0\.0"
    ):
        check_stated_version(load_files(set_version(LAYOUTS[layout], "1.2.3")), NEW, OLD)


def test_build_version_edits_raises_exactly_pinned_crate_that_skipped_a_release():
    files = {
        "Cargo.toml": (
            '[package]\nname = "a"\nversion = "1.2.3"\n[dependencies]\n'
            'b = {path = "b", version = "=OWN"}\n'
        ),
        "b/Cargo.toml": '[package]\nname = "b"\nversion = "OWN"\n',
    }
    expected = {
        path: text.replace("1.2.3", "2.0.0") for path, text in set_version(files, "2.0.0").items()
    }
    assert get_edits(set_version(files, "1.2.1")) == expected


def test_build_version_edits_updates_version_tuple():
    module = 'VERSION = (1, 2, 3)\n__version__ = ".".join(map(str, VERSION))\n'
    edits = get_edits({**LAYOUTS["flit"], "src/my_pkg.py": module})
    assert edits == {"src/my_pkg.py": module.replace("1, 2, 3", "2, 0, 0")}


@pytest.mark.parametrize("text", ["2.0.0-beta.1", "2.0.0b1"])
def test_build_version_edits_spells_prerelease_for_each_ecosystem(text):
    files = {"package.json": '{"version": "1.2.3"}', "setup.py": 'setup(version="1.2.3")'}
    expected = {
        "package.json": '{"version": "2.0.0-beta.1"}',
        "setup.py": 'setup(version="2.0.0b1")',
    }
    assert get_edits(files, Version.parse(text)) == expected


def test_build_version_edits_refuses_version_that_ecosystem_rejects():
    with pytest.raises(JanitorError, match=r"cannot be written in the format of `setup\.py`"):
        get_edits({"setup.py": 'setup(version="1.2.3")'}, Version.parse("2.0.0-canary.1"))


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"pyproject.toml": DYNAMIC}, "its source was not found"),
        (
            {**LAYOUTS["flit"], "src/my_pkg.py": "__version__ = compute()\n"},
            "is not a version literal",
        ),
        (
            {**LAYOUTS["flit"], "src/my_pkg.py": "from my_pkg import *\n"},
            "is not a version literal",
        ),
        (
            {**LAYOUTS["flit"], "src/my_pkg.py": '__version__ = "1.2" ".3"\n'},
            "is not a version literal",
        ),
        ({**LAYOUTS["hatch"], "a/b/c.py": '__version__ = "1.2" + PATCH\n'}, "cannot be updated"),
        ({"pyproject.toml": LAYOUTS["hatch"]["pyproject.toml"]}, "`a/b/c.py` cannot be updated"),
        ({"setup.py": 'setup(name="a", version=compute())'}, "it is computed"),
        ({"a.gemspec": "spec.version = A.version"}, "no `VERSION` constant"),
        ({"package.json": '{"name": "a", "version": "latest"}'}, "`latest` is not a version"),
    ],
)
def test_build_version_edits_refuses_version_that_it_cannot_update(files, reason):
    with pytest.raises(JanitorError, match=reason):
        get_edits(files)


@pytest.mark.skipif(not shutil.which("cargo"), reason="Cargo is not installed.")
@pytest.mark.parametrize("version", ["1.3.0", "2.0.0-rc.1"])
def test_build_version_edits_gives_workspace_that_cargo_resolves(tmp_path, version):
    requirements = ["1.2.3", "=1.2.3", "1", "~1.2", ">=1.0, <1.3", "1.2.*", "*"]
    files = {
        "Cargo.toml": '[workspace]\nmembers = ["crates/*"]\n[workspace.package]\n'
        'version = "1.2.3"\n'
        '[workspace.dependencies]\nbase = { path = "crates/base", version = "1.2.3" }\n',
        "crates/base/Cargo.toml": '[package]\nname = "base"\nversion.workspace = true\n',
    }
    dependencies = [
        "workspace = true",
        *(f'path = "../base", version = "{text}"' for text in requirements),
    ]
    for index, dependency in enumerate(dependencies):
        manifest = (
            f'[package]\nname = "m{index}"\nversion.workspace = true\n[dependencies]\nbase = '
            f"{{ {dependency} }}\n"
        )
        files[f"crates/m{index}/Cargo.toml"] = manifest
    write_files(
        tmp_path,
        files | {path.replace("Cargo.toml", "src/lib.rs"): "" for path in files if "/" in path},
    )
    subprocess.run(["cargo", "generate-lockfile", "--offline"], cwd=tmp_path, check=True)
    files["Cargo.lock"] = (tmp_path / "Cargo.lock").read_text()
    write_files(tmp_path, get_edits(files, Version.parse(version)))
    command = ["cargo", "tree", "--offline", "--locked", "--package", "m0"]
    output = subprocess.run(
        command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    assert f"base v{version} " in output
