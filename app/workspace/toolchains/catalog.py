"""The tools that Janitor provides when a repository's commands call them."""

from collections.abc import Iterable
from dataclasses import dataclass

from app.workspace.toolchains.versions import ANY_VERSION, VersionRange, parse_release


@dataclass(frozen=True)
class Tool:
    name: str
    # The first package determines the version. They are on conda-forge, unless `is_on_npm`.
    packages: tuple[str, ...]
    programs: tuple[str, ...]  # A host has the tool if it has the first.
    callers: tuple[str, ...] = ()  # Other programs that need the tool.
    manifests: tuple[str, ...] = ()  # The files that mark a project which uses it.
    dependencies: tuple[str, ...] = ()  # The names of the tools that it runs.
    version_arguments: str = "--version"
    series_length: int = 1  # Releases are compatible if this many version components are equal.
    is_on_npm: bool = False
    is_self_contained: bool = False  # Its packages need nothing but `dependencies`.


@dataclass(frozen=True)
class ToolRequirement:
    tool: Tool
    required: VersionRange = ANY_VERSION
    preferred: VersionRange = ANY_VERSION  # Narrows `required`, if such a version exists.
    source: str = ""  # The file or setting that the versions are from.
    is_optional: bool = False  # The commands may work without it.
    uses_host_packages: bool = False  # No setup runs, so the first program on PATH is the best.

    def is_acceptable(self, version: str) -> bool:
        return self.required.contains(version)

    def is_preferred(self, version: str) -> bool:
        return self.required.contains(version) and self.preferred.contains(version)

    def select_versions(self, versions: Iterable[str]) -> list[str]:
        """Return the preferred `versions`, or else the acceptable ones, newest first."""
        acceptable = sorted(filter(self.is_acceptable, versions), key=parse_release, reverse=True)
        return list(filter(self.is_preferred, acceptable)) or acceptable


# A tool follows its dependencies.
_TOOLS = (
    Tool("make", ("make",), ("make",), manifests=("Makefile",)),
    Tool(
        "gcc",
        ("gcc", "gxx", "binutils"),
        ("gcc", "cc", "g++", "c++"),
        dependencies=("make",),
        version_arguments="-dumpfullversion",
    ),
    Tool("cmake", ("cmake",), ("cmake", "ctest"), dependencies=("gcc",)),
    Tool("just", ("just",), ("just",)),
    Tool(
        "python",
        ("python",),
        ("python3", "python"),
        callers=("pip", "pip3", "pytest", "uv", "uvx", "pipenv", "tox", "nox"),
        manifests=("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile"),
        series_length=2,
    ),
    Tool("poetry", ("poetry",), ("poetry",), manifests=("poetry.lock",), dependencies=("python",)),
    Tool("pdm", ("pdm",), ("pdm",), manifests=("pdm.lock",), dependencies=("python",)),
    Tool("hatch", ("hatch",), ("hatch",), manifests=("hatch.toml",), dependencies=("python",)),
    Tool(
        "node",
        ("nodejs",),
        ("node", "npm", "npx"),
        callers=("corepack",),
        manifests=("package.json",),
    ),
    # Their maintainers publish every version on npm, and `packageManager` pins an exact one.
    Tool(
        "pnpm",
        ("pnpm",),
        ("pnpm", "pnpx"),
        manifests=("pnpm-lock.yaml", "pnpm-workspace.yaml"),
        dependencies=("node",),
        is_on_npm=True,
    ),
    Tool(
        "yarn",
        ("yarn", "@yarnpkg/cli-dist"),  # Version 1, and every later one.
        ("yarn", "yarnpkg"),
        manifests=("yarn.lock",),
        dependencies=("node",),
        is_on_npm=True,
    ),
    Tool(
        "bun",
        ("bun",),
        ("bun", "bunx"),
        manifests=("bun.lock", "bun.lockb"),
        dependencies=("node",),
        is_on_npm=True,
    ),
    Tool("deno", ("deno",), ("deno",), manifests=("deno.json",)),
    Tool(
        "go",
        ("go-cgo", "go"),  # With the C compiler that cgo and `-race` need.
        ("go", "gofmt"),
        manifests=("go.mod", "go.work"),
        version_arguments="version",
        series_length=2,
    ),
    Tool(
        "rust",
        ("rust",),
        ("rustc", "cargo", "rustdoc", "rustfmt", "cargo-fmt", "cargo-clippy", "clippy-driver"),
        callers=("maturin",),
        manifests=("Cargo.toml",),
        dependencies=("gcc",),  # The linker.
        series_length=2,
    ),
    Tool(
        "java",
        ("openjdk",),
        ("javac", "java", "jar", "javadoc"),
        callers=("mvnw", "gradlew"),
        manifests=("pom.xml", "build.gradle", "build.gradle.kts"),
        version_arguments="-version",
    ),
    Tool(
        "maven",
        ("maven",),
        ("mvn",),
        manifests=("pom.xml",),
        dependencies=("java",),
        is_self_contained=True,
    ),
    Tool(
        "gradle",
        ("gradle",),
        ("gradle",),
        manifests=("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"),
        dependencies=("java",),
        is_self_contained=True,
    ),
    Tool(
        "ruby",
        ("ruby", "gcc", "gxx"),  # It builds gems with the compiler that it was built with.
        ("ruby", "bundle", "bundler", "gem", "rake"),
        callers=("rspec",),
        manifests=("Gemfile",),
        dependencies=("make",),
        series_length=2,
    ),
)
TOOLS = {tool.name: tool for tool in _TOOLS}
# The names that version managers and users have for tools and packages.
ALIASES = {
    "nodejs": "node",
    "golang": "go",
    "cargo": "rust",
    "openjdk": "java",
    "jdk": "java",
    "mvn": "maven",
    "cc": "gcc",
    "c-compiler": "gcc",
    "cxx-compiler": "gcc",
    "postgres": "postgresql",
    "redis": "redis-server",
    "valkey": "valkey-server",
}


def get_tool(name: str) -> Tool:
    """Return the tool `name`. Any other name is a conda-forge package, and never the host's."""
    name = ALIASES.get(name, name)
    return TOOLS.get(name) or Tool(name, (name,), ())
