"""A source file whose functions have identical bodies, so that one hunk fits any of them."""

GUARD = "    require_admin(user)\n"
BEFORE_GUARD = "    user = request.user\n    log(request)\n    check_rate(user)\n"
AFTER_GUARD = (
    "    session = connect()\n    result = session.run(request)\n"
    "    session.close()\n    return result\n\n\n"
)
FUNCTION_NAMES = ("list_items", "delete_item", "export_items")


def render_handlers(*unguarded_names, header=""):
    """Return the file, without the permission check in the functions named by `unguarded_names`."""
    functions = []
    for name in FUNCTION_NAMES:
        guard = "" if name in unguarded_names else GUARD
        functions.append(f"def {name}(request):\n{BEFORE_GUARD}{guard}{AFTER_GUARD}")
    return header + "".join(functions)
