"""Derives the commands of a Maven or Gradle build.

Both tools download a test framework's provider only when tests start, so setup starts them with a
filter that matches none. It tolerates compile errors, which the test run reports.
"""

import posixpath
import re

from app.workspace.detection.files import ProjectFiles
from app.workspace.detection.model import DetectionContext, Ecosystem, Project, SourcedCommand
from app.workspace.path_patterns import compile_path_matcher

GRADLE_FILES = ("settings.gradle.kts", "settings.gradle", "build.gradle.kts", "build.gradle")
MAVEN_SETUP_OPTIONS = (
    "'-Dtest=*#noSuchTest' -DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false "
    "-Dmaven.test.failure.ignore=true -Dmaven.compiler.failOnError=false"
)
# Maven could treat the classes of a failed compilation as up to date.
REMOVE_MAVEN_OUTPUT = r"find . -name pom.xml -printf '%h/target\0' | xargs -0 rm -rf"
GRADLE_SETUP_SCRIPT = (
    'allprojects { tasks.withType(Test).configureEach { filter.includeTestsMatching("NoSuchTest"); '
    "filter.failOnNoMatchingTests = false }; "
    "tasks.withType(JavaCompile).configureEach { options.failOnError = false } }"
)
# The goals and tasks that only inspect the code.
MAVEN_CHECK = re.compile(r"\b(?:spotless|checkstyle|pmd):check\b")
GRADLE_CHECK = re.compile(r"\b(?:spotlessCheck|checkstyleMain|ktlintCheck|detekt)\b")


def detect_project(files: ProjectFiles, context: DetectionContext) -> Project | None:
    gradle_file = next((name for name in GRADLE_FILES if name in files.paths), None)
    if "pom.xml" in files.paths and not (gradle_file and "gradlew" in files.paths):
        return _detect_maven(files, context)
    return _detect_gradle(files, context, gradle_file) if gradle_file else None


def _detect_maven(files: ProjectFiles, context: DetectionContext) -> Project:
    has_wrapper = "mvnw" in files.paths and ".mvn/wrapper/maven-wrapper.properties" in files.paths
    maven = "./mvnw -B" if has_wrapper else "mvn -B"
    checks = _find_checks(context, MAVEN_CHECK)
    setup = f"{maven} -q test {MAVEN_SETUP_OPTIONS}"
    if checks:  # A plugin's dependencies are downloaded by running it.
        setup += f" && {maven} -q --fail-never {' '.join(checks)}"
    return Project(
        language="java",
        setup=SourcedCommand(f"{setup} && {REMOVE_MAVEN_OUTPUT}", "pom.xml"),
        test=SourcedCommand(f"{maven} test", "pom.xml"),
        checks=tuple(
            SourcedCommand(f"{maven} -o -q {goal}", source) for goal, source in checks.items()
        ),
        members=_list_maven_modules(files),
        tests_members=True,
    )


def _detect_gradle(files: ProjectFiles, context: DetectionContext, source: str) -> Project:
    has_wrapper = "gradlew" in files.paths and "gradle/wrapper/gradle-wrapper.jar" in files.paths
    gradle = "./gradlew" if has_wrapper else "gradle"
    checks = _find_checks(context, GRADLE_CHECK)
    setup = (
        f"echo '{GRADLE_SETUP_SCRIPT}' > /tmp/setup.gradle && "
        f"{gradle} --no-daemon -I /tmp/setup.gradle test"
    )
    if checks:
        setup += f" && ({gradle} --no-daemon --continue {' '.join(checks)} || true)"
    build_directories = {
        posixpath.dirname(path) for path in files.paths if posixpath.basename(path) in GRADLE_FILES
    }
    has_lock_file = "gradle.lockfile" in files.paths
    lock = SourcedCommand(f"{gradle} --no-daemon dependencies --write-locks", "gradle.lockfile")
    return Project(
        language="java",
        setup=SourcedCommand(setup, source),
        test=SourcedCommand(f"{gradle} test", source),
        checks=tuple(
            SourcedCommand(f"{gradle} --offline --no-daemon {task}", workflow)
            for task, workflow in checks.items()
        ),
        lock=lock if has_lock_file else None,
        lock_files=("gradle.lockfile",) if has_lock_file else (),
        members=tuple(sorted(build_directories - {""})),
        tests_members=True,
    )


def _find_checks(context: DetectionContext, pattern: re.Pattern[str]) -> dict[str, str]:
    """Map each goal or task that CI runs and that matches `pattern` to its workflow."""
    return {name: step.workflow for step in context.steps for name in pattern.findall(step.run)}


def _list_maven_modules(files: ProjectFiles) -> tuple[str, ...]:
    directories = [""]
    for directory in directories:  # The list grows with the modules of each module.
        pom = files.texts.get(posixpath.join(directory, "pom.xml"), "")
        for name in re.findall(r"<module>\s*([^<\s]+)", re.sub(r"(?s)<!--.*?(?:-->|\Z)", "", pom)):
            module = posixpath.normpath(posixpath.join(directory, name.removesuffix("/pom.xml")))
            if f"{module}/pom.xml" in files.paths and module not in directories:
                directories.append(module)
    return tuple(directories[1:])


ECOSYSTEM = Ecosystem(
    language="java",
    tool_pattern=re.compile(r"\b(?:mvnw?|gradlew?)\b"),
    matches_path=compile_path_matcher("*.java *.kt *.kts *.groovy *.scala *.gradle pom.xml"),
    manifests=("pom.xml", *GRADLE_FILES),
    select_files=lambda _: ("pom.xml",),
    detect=detect_project,
)
