"""A build file that computes its version is refused, unless the source is a tag or a known file."""

from datetime import date

import pytest

from app.core.errors import JanitorError
from app.domain.versions import VersionTag
from app.release.commits import LoggedCommit
from app.release.packages import list_files_to_read
from app.release.plan import UnreleasedHistory, plan_release

CMAKE_PROJECT = "project(a VERSION ${NUMBER})\n"
MAVEN_PROJECT = (
    "<project><version>${major}.${minor}</version>"
    "<properties><major>1</major><minor>2</minor></properties></project>"
)


def plan_patch_release(files):
    loaded = {}
    while paths := list_files_to_read(files, loaded):
        loaded |= {path: files[path] for path in paths}
    commits = [LoggedCommit("a" * 40, (), 0, "fix: round")]
    history = UnreleasedHistory(VersionTag.parse("v1.2.3"), commits, ["v1.2.3"], loaded)
    return plan_release(history, date(2027, 1, 2))


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("build.gradle", 'def patch = 3\nversion = "1.2.${patch}"\n'),
        ("build.gradle", "// Do not use git describe.\nversion computeVersion()\n"),
        (
            "build.gradle.kts",
            "allprojects {\n    repositories { mavenCentral() }\n    version = Versions.app\n}\n",
        ),
        (
            "CMakeLists.txt",
            f"set(NUMBER 1.2.3)\n{CMAKE_PROJECT}FetchContent_Declare(b GIT_TAG v1)\n",
        ),
        ("configure.ac", "AC_INIT([a], [major.minor.patch])\n"),
        ("meson.build", "project('a', version: run_command('number.sh').stdout())\n"),
        ("build.sbt", 'version := s"$major.$minor"\n'),
        ("mix.exs", "def project, do: [app: :a, version: version()]\n"),
        ("a.csproj", "<PropertyGroup><Version>$(Major).$(Minor)</Version></PropertyGroup>"),
        ("VERSION", "MAJOR=1\nMINOR=2\n"),
        ("pom.xml", MAVEN_PROJECT),
    ],
)
def test_plan_with_computed_version_raises(path, text):
    with pytest.raises(JanitorError, match=f"`{path}` cannot be updated: it is comp"):
        plan_patch_release({path: text})


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("build.gradle", "version = 'git describe --tags'.execute().text.trim()\n"),
        ("build.gradle.kts", "version = scmVersion.version\n"),
        ("build.gradle.kts", 'version = System.getenv("GITHUB_REF_NAME")\n'),
        ("build.gradle", "node {\n    version = nodeVersion\n}\n"),
        ("gradle.properties", "version=unspecified\n"),
        ("CMakeLists.txt", "execute_process(COMMAND ${GIT_EXECUTABLE} describe)\n" + CMAKE_PROJECT),
        ("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(a)\n"),
        ("meson.build", "project('a')\ndependency('b', version: '>=1.0')\n"),
        ("a.csproj", "<PropertyGroup></PropertyGroup><PackageReference><Version>$(B)</Version>"),
    ],
)
def test_plan_with_tag_derived_or_absent_version_edits_nothing(path, text):
    plan = plan_patch_release({path: text})

    assert (plan.tag, plan.edits) == ("v1.2.4", {})


@pytest.mark.parametrize(
    ("path", "text", "source_path", "source_text"),
    [
        ("build.gradle", "version = VERSION_NAME\n", "gradle.properties", "VERSION_NAME=1.2.3\n"),
        ("build.gradle", "version = file('version.txt').text\n", "version.txt", "1.2.3\n"),
        ("CMakeLists.txt", "file(READ VERSION NUMBER)\n" + CMAKE_PROJECT, "VERSION", "1.2.3\n"),
        (
            "CMakeLists.txt",
            "file(READ a/version.h TEXT)\n" + CMAKE_PROJECT,
            "a/version.h",
            '#define VERSION "1.2.3"',
        ),
        (
            "CMakeLists.txt",
            CMAKE_PROJECT,
            "pyproject.toml",
            '[project]\nname = "a"\nversion = "1.2.3"\n',
        ),
    ],
)
def test_plan_with_version_from_another_file_edits_that_file(path, text, source_path, source_text):
    plan = plan_patch_release({path: text, source_path: source_text})

    assert plan.edits == {source_path: source_text.replace("1.2.3", "1.2.4")}
