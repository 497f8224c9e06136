"""Maven: the root `pom.xml`, and the modules that name it as their parent."""

import re
from collections.abc import Iterator
from contextlib import suppress
from xml.parsers import expat

from app.core.errors import JanitorError
from app.domain.versions import Version
from app.release.ecosystems.model import Package, SourceTree, VersionLocation, VersionNotFoundError
from app.text.markdown import format_code

MANIFESTS = r"pom\.xml"
RELATED_FILES = r"(?:.*/)?pom\.xml"

# Each element's path, such as `project/parent/version`, with its text.
Elements = list[tuple[str, VersionLocation]]


def read_package(tree: SourceTree, path: str) -> Package:
    elements = dict(_read_elements(tree, path))
    name = elements.get("project/artifactId")
    location = elements.get("project/version")
    if location and re.search(r"\}\.(?:\$\{|[0-9])", location.text):  # `${major}.${minor}`
        raise VersionNotFoundError(path, "it is composed of several properties")
    if location and (reference := re.match(r"\$\{([\w.-]+)\}", location.text)):
        location = elements.get(f"project/properties/{reference[1]}")
        if location is None:
            raise VersionNotFoundError(
                path, f"it does not define the property {format_code(reference[1])}"
            )
    return Package(path, name.text if name else "", location)


def find_references(
    tree: SourceTree, package: Package, version: Version
) -> Iterator[VersionLocation]:
    """Yield each `version` element that follows the `artifactId` of a module in the repository."""
    poms = []
    for path in tree.find(RELATED_FILES):
        with suppress(JanitorError):  # It is a template or a test fixture.
            poms.append(_read_elements(tree, path))
    modules = {
        location.text for pom in poms for name, location in pom if name == "project/artifactId"
    }
    for pom in poms:
        artifact = ""
        for name, location in pom:
            if name.endswith("/artifactId"):
                artifact = location.text
            elif name.endswith("/version") and artifact in modules and location.version == version:
                yield location


def _read_elements(tree: SourceTree, path: str) -> Elements:
    # One ASCII byte for each character, so that the parser's byte offsets index the text.
    source = (tree.read(path) or "").replace("\ufeff", " ").encode("ascii", "replace")
    offset = len(source) - len(source.lstrip())
    parser = expat.ParserCreate("ascii")
    stack: list[str] = []
    elements: Elements = []

    def add_text(data: str) -> None:
        if text := data.strip():
            start = offset + parser.CurrentByteIndex + data.index(text)
            elements.append(
                ("/".join(stack), VersionLocation(path, start, start + len(text), text))
            )

    parser.StartElementHandler = lambda name, attributes: stack.append(name)
    parser.EndElementHandler = lambda name: stack.pop()
    parser.CharacterDataHandler = add_text
    parser.DefaultHandler = lambda data: None  # With a default handler, entities are not expanded.
    try:
        parser.Parse(source[offset:], True)
    except expat.ExpatError as error:
        raise JanitorError(
            f"{format_code(path)} cannot be read: {error}.", "Correct it, and repeat the command."
        ) from None
    return elements
