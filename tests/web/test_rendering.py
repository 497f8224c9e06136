import pytest

from app.text.markdown import format_code, format_code_block, format_details
from app.web.views.json_outline import build_outline
from app.web.views.rich_text import render_inline_code, render_markdown


@pytest.mark.parametrize(
    ("render", "text", "expected_html"),
    [
        (render_inline_code, "Say `<b>` or <i>.", "Say <code>&lt;b&gt;</code> or &lt;i&gt;."),
        (render_inline_code, format_code("a`b"), "<code>a`b</code>"),
        (render_inline_code, "One ` alone", "One ` alone"),
        (
            render_markdown,
            format_details("<Why>", "Because."),
            '<p class="label">&lt;Why&gt;</p>\n<p>Because.</p>',
        ),
        (render_markdown, "<details ontoggle=x>", "<p>&lt;details ontoggle=x&gt;</p>"),
        (
            render_markdown,
            format_code_block("</details>"),
            "<pre><code>&lt;/details&gt;\n</code></pre>",
        ),
    ],
)
def test_render_filters_escape_html(render, text, expected_html):
    assert render(text).strip("\n") == expected_html.strip("\n")


@pytest.mark.parametrize(
    ("render", "text", "expected_html"),
    [
        (render_inline_code, "Opened #5.", 'Opened <a href="/cases/a/b/5">#5</a>.'),
        (render_inline_code, "`#5`, c/d#6, #7a", "<code>#5</code>, c/d#6, #7a"),
        (render_inline_code, "It's", "It&#39;s"),
        (render_markdown, "**#5**", '<p><strong><a href="/cases/a/b/5">#5</a></strong></p>'),
        (render_markdown, "[#5](http://x/?#6)", '<p><a href="http://x/?#6">#5</a></p>'),
        (render_markdown, "Text.\r\n\r\n<!-- janitor:key -->", "<p>Text.</p>"),
        (render_markdown, "`<!-- kept -->`", "<p><code>&lt;!-- kept --&gt;</code></p>"),
        (render_markdown, "<sub>2 turns</sub>", '<p class="hint">2 turns</p>'),
        (render_markdown, "> [!NOTE]\n> A", "<blockquote>\n<p><b>Note:</b>\nA</p>\n</blockquote>"),
    ],
)
def test_render_filters_link_references_and_omit_markers(render, text, expected_html):
    assert render(text, "a/b").strip("\n") == expected_html


@pytest.mark.parametrize(
    ("text", "expected_html"),
    [
        ("[Docs](/settings)", "[Docs](/settings)"),
        ("[Docs](javascript:x)", "[Docs](javascript:x)"),
        ("![](http://x/a?b&c)", '<a href="http://x/a?b&amp;c">[image]</a>'),
        ("[![<b>](http://x/a)](http://y)", '<a href="http://y">[image: &lt;b&gt;]</a>'),
    ],
)
def test_render_markdown_links_only_absolute_urls_and_loads_no_image(text, expected_html):
    assert render_markdown(text) == f"<p>{expected_html}</p>\n"


def test_render_markdown_aligned_table_has_no_style_attribute():
    html = render_markdown("| a |\n|--:|\n| 1 |")
    assert "<th>a</th>" in html
    assert "<td>1</td>" in html


@pytest.mark.parametrize("marker", ["> ", "- "])
@pytest.mark.parametrize("depth", [9, 10, 19, 20, 101])
def test_render_markdown_deep_nesting_drops_no_text(marker, depth):
    html = render_markdown(f"{marker * depth}<b>inner\n\nouter")
    assert "&lt;b&gt;inner" in html
    assert "outer" in html


def test_build_outline_omits_empty_values_and_truncates_at_limit():
    answer = {
        "note": "",
        "plan": {"next_steps": ["a", {"name": "b", "sure": True}]},
        "long": "x" * 99,
        "late": "y",
    }
    lines = [(line.label, line.texts) for line in build_outline(answer, 31)]
    assert lines == [("next steps", ["a", "b · yes"]), ("long", ["xxx …"])]
