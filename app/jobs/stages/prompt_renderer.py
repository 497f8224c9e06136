"""Renders the templates in `prompts/`. An undefined variable raises an error."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from app.core.requests import Subject
from app.text.output_excerpts import extract_failures
from app.text.own_posts import remove_test_output
from app.text.untrusted import wrap_untrusted_code, wrap_untrusted_text


class PromptRenderer:
    def __init__(self) -> None:
        self._templates = Environment(
            loader=PackageLoader("prompts", "."),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.filters["data"] = lambda text, label: wrap_untrusted_text(label, text)
        self._templates.filters["code"] = lambda text, label: wrap_untrusted_code(label, text)
        self._templates.filters["failures"] = extract_failures
        self._templates.filters["title_and_body"] = _format_subject

    def render(self, name: str, variables: dict[str, object]) -> str:
        return self._templates.get_template(f"{name}.md").render(variables)


def _format_subject(subject: Subject) -> str:
    is_bot_pull = subject.kind == "pull" and subject.author is not None and subject.author.is_bot
    body = remove_test_output(subject.body) if is_bot_pull else subject.body
    return f"{subject.title}\n\n{body}"
