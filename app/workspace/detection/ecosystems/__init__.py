"""The supported ecosystems. The order decides between equal candidates for the main project."""

from app.workspace.detection.ecosystems import go, java, node, python, ruby, rust

ECOSYSTEMS = {
    ecosystem.language: ecosystem
    for ecosystem in (
        python.ECOSYSTEM,
        node.ECOSYSTEM,
        go.ECOSYSTEM,
        rust.ECOSYSTEM,
        java.ECOSYSTEM,
        ruby.ECOSYSTEM,
    )
}
