"""Handles `remember` and `forget`, which change a repository's learned rules."""

import re
from collections.abc import Callable, Sequence

from app.domain.records.learned_rules import InvalidRuleError, LearnedRule, LearnedRules
from app.jobs.execution.invocation import Invocation
from app.settings.errors import quote_input
from app.text.formatting import collapse_whitespace
from app.text.markdown import join_paragraphs
from bots.controls import RememberOptions

POST_ANCHORS = {
    "comment": "#issuecomment-{}",
    "review": "#pullrequestreview-{}",
    "review_comment": "#discussion_r{}",
    "body": "",
}
RULE_IDS_PATTERN = re.compile(r"(?:rules? )?(?:#?[0-9]{1,9}(?:,? and |, ?| |\.?$))+", re.IGNORECASE)
# "Forget it" names no rule, although a rule may contain the word.
PRONOUN_PATTERN = re.compile(r"(?:about )?(?:it|this|that|them|all|everything)!*")
REMEMBER_HINT = "`/janitor remember TEXT` stores one."
FORGET_HINT = "`/janitor forget NUMBER` removes one."


async def handle_remember(invocation: Invocation) -> None:
    request = invocation.request
    path = RememberOptions.model_validate(request.options).path
    source_url = _get_source_url(invocation)
    rules = await _change_rules(
        invocation,
        lambda rules: rules.with_rule(
            request.text,
            path,
            author=request.sender.login,
            source_url=source_url,
            created_at=request.at,
        ),
    )
    rule = rules.find_rule(request.text, path)
    assert rule, "with_rule has added the rule or found it"
    status = "Stored for later sessions" if rule.source_url == source_url else "Already stored"
    await invocation.reply(
        f"{status}; `/janitor forget {rule.id}` removes it:\n\n> {rule.format_markdown()}"
    )


async def handle_forget(invocation: Invocation) -> None:
    """Remove the rules that the command names by number or by text. Without text, list them."""
    rules = await invocation.context.records.get(LearnedRules) or LearnedRules()
    text = collapse_whitespace(invocation.request.text)
    if not rules.rules:
        await invocation.reply(f"This repository has no stored rules. {REMEMBER_HINT}")
        return
    if not text:
        await invocation.reply(_format_rules(f"The stored rules. {FORGET_HINT}", rules.rules))
        return

    selected_rules = select_rules(rules, text)

    def remove_rules(current: LearnedRules) -> LearnedRules:
        for rule in selected_rules:
            current = current.without_rule(rule.id)
        return current

    await _change_rules(invocation, remove_rules)
    await invocation.reply(_format_rules("Removed:", selected_rules))


def select_rules(rules: LearnedRules, text: str) -> list[LearnedRule]:
    """Return the rules whose numbers `text` lists, or the only rule that contains `text`."""
    if RULE_IDS_PATTERN.fullmatch(text):
        rule_ids = dict.fromkeys(map(int, re.findall(r"[0-9]+", text)))
        return [rules.get_rule(rule_id) for rule_id in rule_ids]
    query = text.strip("\"'“”.").casefold()
    if PRONOUN_PATTERN.fullmatch(query):
        problem = f"{quote_input(text)} names no rule, so none was removed."
        raise InvalidRuleError(problem, _format_rules(FORGET_HINT, rules.rules))
    matches = [rule for rule in rules.rules if rule.text.rstrip(".").casefold() == query]
    if not matches:
        phrase = re.compile(rf"(?<!\w){re.escape(query)}(?!\w)")
        matches = [rule for rule in rules.rules if query and phrase.search(rule.text.casefold())]
    if len(matches) == 1:
        return matches
    if matches:
        problem = f"{len(matches)} rules contain {quote_input(text)}, so none was removed."
    else:
        problem = f"No rule contains {quote_input(text)}."
    raise InvalidRuleError(problem, _format_rules(FORGET_HINT, matches or rules.rules))


async def _change_rules(
    invocation: Invocation, change: Callable[[LearnedRules], LearnedRules]
) -> LearnedRules:
    records = invocation.context.records
    if invocation.context.writer.shadow:  # Nobody would be told that the rules have changed.
        return change(await records.get(LearnedRules) or LearnedRules())
    return await records.update(LearnedRules, "", change)


def _format_rules(heading: str, rules: Sequence[LearnedRule]) -> str:
    return join_paragraphs(heading, "\n".join(f"- {rule.format_markdown()}" for rule in rules))


def _get_source_url(invocation: Invocation) -> str:
    subject = invocation.subject
    post = invocation.request.post
    section = "pull" if subject.kind == "pull" else "issues"
    anchor = POST_ANCHORS[post.kind].format(post.id) if post else ""
    return f"{invocation.context.github.web_url}/{section}/{subject.number}{anchor}"
