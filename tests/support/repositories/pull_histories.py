"""Generates a pull request's history: pushes, force-pushes, moved hunks and rewound bases."""

from dataclasses import dataclass

from hypothesis import strategies

from tests.support.repositories.repeated_source import FUNCTION_NAMES, render_handlers

ROOT_FILES = {
    ".gitattributes": "vendor/** linguist-vendored\n",
    "api.py": render_handlers(),
    "uv.lock": "version 0\n",
}
BASE_HEADER = "import log\n\n\n"
EDITS = (
    "move_hunk",
    "edit_source",
    "edit_lock",
    "edit_vendored",
    "unvendor",
    "edit_binary",
    "make_text",
    "revert",
)
BASE_STEPS = ("push_base_source", "push_base_lock", "shift_lines", "rewind_base")


@dataclass(frozen=True)
class GeneratedPush:
    """A commit of `files`, to which `branch` is forced."""

    branch: str
    parent_index: int  # 0 is the root commit, and N is the commit of the Nth push.
    files: dict


class PullHistoryGenerator:
    """Turns steps into pushes. Those in `initial_pushes` come before the pull request is opened."""

    def __init__(self, base_step, first_edit):
        self._trees = [ROOT_FILES]
        self._main_indexes = [0]
        self._topic_index = 0
        self._fork_index = 0
        self._unguarded_index = 0
        self._own_files = {}
        self.initial_pushes = [self.apply_step(base_step), self.apply_step(f"force {first_edit}")]

    def apply_step(self, step):
        """Return the push for one of `BASE_STEPS`, `EDITS`, "force EDIT" or "force rebase"."""
        if step in BASE_STEPS:
            return self._push_base(step)
        edit = step.removeprefix("force ")
        self._apply_edit(edit)
        if edit != step:
            self._fork_index = self._topic_index = self._main_indexes[-1]
        fork_tree = self._trees[self._fork_index]
        header = BASE_HEADER if fork_tree["api.py"].startswith(BASE_HEADER) else ""
        source = render_handlers(FUNCTION_NAMES[self._unguarded_index], header=header)
        push = self._record_commit(
            "topic", self._topic_index, fork_tree | {"api.py": source} | self._own_files
        )
        self._topic_index = len(self._trees) - 1
        return push

    def _apply_edit(self, edit):
        text = f"revision = {len(self._trees)}\n"
        files = self._own_files
        match edit:
            case "move_hunk":
                self._unguarded_index = (self._unguarded_index + 1) % len(FUNCTION_NAMES)
            case "edit_source":
                files["source.py"] = files.get("source.py", "") + text
            case "edit_lock":
                files["uv.lock"] = text
            case "edit_vendored":
                files["vendor/lib.py"] = text
            case "unvendor":
                files["lib.py"] = files.pop("vendor/lib.py", text)
            case "edit_binary":
                files["data.txt"] = f"{text}\0"
            case "make_text":
                files["data.txt"] = files.get("data.txt", text).removesuffix("\0")
            case "revert" if files:
                files.popitem()

    def _push_base(self, step):
        if step == "rewind_base" and len(self._main_indexes) > 1:
            self._main_indexes.pop()
        parent_index = self._main_indexes[-1]
        number = len(self._trees)
        if step == "shift_lines":
            files = {"api.py": render_handlers(header=BASE_HEADER)}
        else:
            suffix = "lock" if step == "push_base_lock" else "py"
            files = {f"base_{number}.{suffix}": f"base = {number}\n"}
        self._main_indexes.append(number)
        return self._record_commit("main", parent_index, self._trees[parent_index] | files)

    def _record_commit(self, branch, parent_index, tree):
        parent_tree = self._trees[parent_index]
        self._trees.append(tree)
        changed_paths = sorted(
            path for path in parent_tree | tree if parent_tree.get(path) != tree.get(path)
        )
        return GeneratedPush(branch, parent_index, {path: tree.get(path) for path in changed_paths})


BASE_PUSHES = strategies.sampled_from(BASE_STEPS[:-1])
FIRST_EDITS = strategies.sampled_from(EDITS)
STEPS = strategies.one_of(
    strategies.sampled_from(EDITS),
    strategies.sampled_from([f"force {edit}" for edit in EDITS]),
    strategies.sampled_from(BASE_STEPS),
    strategies.sampled_from(["rewind_base", "force rebase", "force move_hunk"]),
)
