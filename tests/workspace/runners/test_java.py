"""Results test by test from real Maven and Gradle builds."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from packaging.version import Version

from app.settings.sections.sandbox import SandboxSettings
from tests.support.runners import create_runner_settings, install_runners, run_project_tests

DEBIAN_REPOSITORY = Path("/usr/share/maven-repo")
FAST_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
TEST_PATH = "src/test/java/shop/CartTest.java"
CART_TEST = """
    package shop;
    import org.junit.*;
    public class CartTest {
        @Test public void adds() {}
        @Test public void totals() { Assert.assertEquals(4, 3); }
        @Test public void crashes() { throw new IllegalStateException("empty"); }
        @Ignore @Test public void later() {}
    }
"""
CART_RESULTS = {"adds": "passed", "totals": "failed", "crashes": "failed", "later": "skipped"}


class SilentHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def repository_url():
    install_runners()
    handler = partial(SilentHandler, directory=DEBIAN_REPOSITORY)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def format_dependency(group, artifact, version):
    return (
        f"<groupId>{group}</groupId><artifactId>{artifact}</artifactId><version>{version}</version>"
    )


def format_plugin(name):
    artifact = f"maven-{name}-plugin"
    directory = DEBIAN_REPOSITORY / "org/apache/maven/plugins" / artifact
    version = max((path.name for path in directory.glob("*[0-9]")), key=Version)
    return f"<plugin>{format_dependency('org.apache.maven.plugins', artifact, version)}</plugin>"


def create_maven_project(url):
    """Return two modules, of which `shop` depends on `core`."""
    parent = format_dependency("example", "parent", "1")
    repository = f"<id>central</id><url>{url}</url>"
    plugins = "".join(map(format_plugin, ["resources", "compiler", "surefire"]))
    module = (
        f"<project><modelVersion>4.0.0</modelVersion><parent>{parent}</parent>"
        "<artifactId>{}</artifactId><dependencies>{}</dependencies></project>"
    )
    core = f"<dependency>{format_dependency('example', 'core', '1')}</dependency>"
    return {
        "pom.xml": f"""
            <project>
              <modelVersion>4.0.0</modelVersion>{parent}<packaging>pom</packaging>
              <modules><module>core</module><module>shop</module></modules>
              <properties><maven.compiler.release>11</maven.compiler.release></properties>
              <repositories><repository>{repository}</repository></repositories>
              <pluginRepositories>
                <pluginRepository>{repository}</pluginRepository>
              </pluginRepositories>
              <dependencies>
                <dependency>{format_dependency("junit", "junit", "4.x")}</dependency>
              </dependencies>
              <build><plugins>{plugins}</plugins></build>
            </project>
        """,
        ".mvn/jvm.config": FAST_START,
        "core/pom.xml": module.format("core", ""),
        "core/src/main/java/Core.java": "class Core {}",
        f"core/{TEST_PATH}": CART_TEST,
        "shop/pom.xml": module.format("shop", core),
        f"shop/{TEST_PATH}": CART_TEST,
    }


def get_expected_cases(*directories):
    return {
        f"{directory}{TEST_PATH}::shop.CartTest::{name}": status
        for directory in directories
        for name, status in CART_RESULTS.items()
    }


async def test_maven_after_setup_reports_every_module_offline(tmp_path, repository_url):
    sandbox = SandboxSettings(allowed_networks=("127.0.0.1/32",))
    run = await run_project_tests(tmp_path, create_maven_project(repository_url), sandbox)
    assert run.cases == get_expected_cases("core/", "shop/"), run.output
    assert [step.state for step in run.steps] == ["tests_failed"]


async def test_gradle_with_subproject_that_does_not_compile_is_incomplete(tmp_path):
    files = {
        "settings.gradle": "include 'broken'",
        "gradle.properties": f"org.gradle.jvmargs={FAST_START}",
        "build.gradle": """
            allprojects { apply plugin: 'java' }
            dependencies {
                testImplementation fileTree('/usr/share/java') {
                    include 'junit4.jar', 'hamcrest.jar'
                }
            }
            test { failFast = true; reports.junitXml.required = false }
        """,
        TEST_PATH: CART_TEST,
        "broken/src/main/java/Broken.java": "class Broken { Missing field; }",
    }
    run = await run_project_tests(tmp_path, files, await create_runner_settings(), setup="")
    assert run.cases == get_expected_cases(""), run.output
    assert [step.state for step in run.steps] == ["incomplete"]
