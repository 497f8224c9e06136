"""`/janitor ask`."""

from app.demo.model import WriteFiles
from tests.support.scripts.refactor import FILES, REFACTORED_PRICE, SETTINGS


async def test_ask_posts_one_comment_linking_only_existing_lines(scenario):
    repo = await scenario.create_repository(FILES, settings=SETTINGS)
    answer = (
        "It multiplies, at `price.sh:2-3`; not `price.sh:90` or `lib/tax.sh:1`. Ask @maintainer."
    )
    scenario.model.respond_once(
        "# Answer", WriteFiles({"lib/tax.sh": "made up\n"}), {"answer": answer}
    )

    issue = await scenario.post_command("/janitor ask what's the total?")
    await scenario.assert_writes("eyes", "comment")

    [comment] = issue.app_comments
    link = f"{repo.html_url}/blob/{repo.branches['main']}/price.sh?plain=1#L2-L3"
    assert comment.body.startswith(
        f"It multiplies, at [`price.sh:2-3`]({link}); not `price.sh:90` (no such line) "
        "or `lib/tax.sh:1` (no such file)."
    )
    assert " @maintainer" not in comment.body
    assert "what's the total?" in scenario.model.turns[0].prompt


async def test_ask_in_thread_of_merged_pull_replies_in_thread(scenario):
    await scenario.create_repository(FILES, settings=SETTINGS)
    pull = await scenario.maintainer.open_pull("topic", {"price.sh": REFACTORED_PRICE})
    review = await scenario.outsider.review(
        pull, "See the line.", comments=[("price.sh", 2, "This can overflow.")]
    )
    await scenario.maintainer.merge(pull)
    scenario.model.respond_once("# Answer", {"answer": "Only past 2^63: `price.sh:2`."})

    await scenario.maintainer.reply(review.comments[0], "/janitor ask is that so?")
    await scenario.assert_writes("eyes", "reply")

    assert f"/blob/{pull.head_sha}/price.sh" in pull.threads[0].comments[-1].body
    for prompt in ("This can overflow.", "+  echo $(($1 * $2))"):
        assert prompt in scenario.model.turns[0].prompt
