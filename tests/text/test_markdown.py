import random

from markdown_it import MarkdownIt

from app.text.markdown import format_code, format_code_block, format_details

FRAGMENTS = ["`", "```", "~~~", " ", "\n", "a", "\\", "<b>"]


def generate_texts():
    rng = random.Random(1)
    for _ in range(500):
        yield "".join(rng.choices(FRAGMENTS, k=rng.randint(1, 8))) + "x`"


def test_format_code_round_trips_random_text():
    parser = MarkdownIt()
    for text in generate_texts():
        [span] = parser.parseInline(format_code(text))[0].children
        assert (span.type, span.content) == ("code_inline", text.replace("\n", " "))


def test_format_code_block_round_trips_random_text():
    parser = MarkdownIt()
    for text in generate_texts():
        [block] = parser.parse(format_code_block(text, "py`\n"))
        assert (block.info, block.content) == ("py", text + "\n")


def test_format_details_escapes_summary():
    assert (
        format_details("a\n</b>", "**c**\n")
        == "<details>\n<summary>a &lt;/b&gt;</summary>\n\n**c**\n\n</details>"
    )
