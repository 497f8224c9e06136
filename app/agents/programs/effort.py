"""Applies a bot's default reasoning effort to the models that are known to accept one."""

import re

from app.settings.sections.agents import AgentProfile

# Other models may reject the parameter, and so keep their server's default.
_OPENAI_MODEL_PATTERN = re.compile(r"(openai/)?(gpt-[5-9]|o[3-9])(?!.*-(pro|chat))")
# Claude Code leaves the effort out for those of its models that have none.
_CLAUDE_MODEL_PATTERN = re.compile(r"claude-|opus|sonnet|haiku|default|best")
_MODEL_PATTERNS_BY_PROGRAM = {
    "codex": _OPENAI_MODEL_PATTERN,
    "codex-acp": _OPENAI_MODEL_PATTERN,
    "claude": _CLAUDE_MODEL_PATTERN,
}


def apply_default_effort(profile: AgentProfile, default_effort: str | None) -> AgentProfile:
    model_pattern = _MODEL_PATTERNS_BY_PROGRAM.get(profile.program)
    if profile.effort or profile.command or not model_pattern:
        return profile
    if profile.model and not model_pattern.match(profile.model):
        return profile
    return profile.replace(effort=default_effort)
