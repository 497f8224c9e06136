"""Launch specifications for the preconfigured ACP agents, and for an operator's custom agent."""

import json
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from app.agents.programs import codex
from app.agents.programs.launch import (
    AGENT_HOME_DIRECTORY,
    GATEWAY_URL,
    PLACEHOLDER_API_KEY,
    PROGRAM_DIRECTORY,
    LaunchSpec,
)
from app.agents.prompt_files import DEVELOPER_INSTRUCTIONS
from app.core.errors import JanitorError
from app.settings.sections.agents import AgentProfile, ModelApiName

NODE_DIRECTORY = "/agent/node"
_NODE_BINARY = f"{NODE_DIRECTORY}/bin/node"
_BIN_DIRECTORY = f"{PROGRAM_DIRECTORY}/node_modules/.bin"
# Claude Code's other tools ask a person, enter plan mode, sleep, use the web or start other models.
_CLAUDE_TOOLS = ("Bash", "Edit", "Glob", "Grep", "NotebookEdit", "Read", "Write")
_CLAUDE_MODEL_ALIASES = ("best", "default", "opusplan")
_GEMINI_EXCLUDED_TOOLS = (
    "ask_user",
    "enter_plan_mode",
    "google_web_search",
    "invoke_agent",
    "web_fetch",
)
_ONE_DAY_MILLISECONDS = "86400000"


@dataclass(frozen=True)
class AgentPreset:
    """A pinned ACP agent that ignores the repository's agent configuration."""

    package: str  # The npm package.
    version: str
    api: ModelApiName
    create_launch_spec: Callable[[AgentProfile], LaunchSpec]


def _create_claude_spec(profile: AgentProfile) -> LaunchSpec:
    environment = {
        "CLAUDE_CONFIG_DIR": AGENT_HOME_DIRECTORY,
        "ANTHROPIC_BASE_URL": GATEWAY_URL,
        "ANTHROPIC_API_KEY": PLACEHOLDER_API_KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
        "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
        "CLAUDE_CODE_MAX_RETRIES": "1",
        # The session enforces the inactivity timeout.
        "API_TIMEOUT_MS": _ONE_DAY_MILLISECONDS,
        "CLAUDE_STREAM_IDLE_TIMEOUT_MS": _ONE_DAY_MILLISECONDS,
    }
    if profile.model:
        environment["ANTHROPIC_MODEL"] = profile.model
    if profile.context_window:
        environment["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = str(profile.context_window)
        environment["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] = str(profile.context_window)
    if profile.effort:
        environment["CLAUDE_CODE_EFFORT_LEVEL"] = profile.effort
    options = {
        "settingSources": [],
        "strictMcpConfig": True,
        "tools": _CLAUDE_TOOLS,
    }
    metadata = {
        "claudeCode": {"options": options},
        "systemPrompt": {"append": DEVELOPER_INSTRUCTIONS},
    }
    return LaunchSpec(
        argv=(_NODE_BINARY, f"{_BIN_DIRECTORY}/claude-agent-acp"),
        environment=environment,
        renames_model=(profile.model or "").startswith(_CLAUDE_MODEL_ALIASES),
        session_options={"_meta": metadata},
        # The driver grants each request. The mode "auto" would spend tokens to assess each command.
        mode="default",
    )


def _create_codex_acp_spec(profile: AgentProfile) -> LaunchSpec:
    # The built-in "full access" mode never requests approval, and so rejects even `rm -f`.
    permission_config = """
default_permissions = "unconfined"
permissions.unconfined = { filesystem = { ":root" = "write" }, network = { enabled = true } }
"""
    return LaunchSpec(
        argv=(_NODE_BINARY, f"{_BIN_DIRECTORY}/codex-acp"),
        environment={
            "CODEX_HOME": AGENT_HOME_DIRECTORY,
            "INITIAL_AGENT_MODE": "permission-profile:unconfined",
            "NO_BROWSER": "1",
        },
        home_files={"config.toml": permission_config + codex.render_config(profile)},
        exit_timeout_seconds=0,
    )


def _create_gemini_spec(profile: AgentProfile) -> LaunchSpec:
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": True}},
        "general": {"enableAutoUpdate": False},
        "privacy": {"usageStatisticsEnabled": False},
        "tools": {"exclude": _GEMINI_EXCLUDED_TOOLS},
        "experimental": {"enableAgents": False},  # Sub-agents would use other models.
    }
    # `auto`, the default, switches models between turns, which the gateway rejects.
    model = profile.model or "auto"
    if model.startswith("auto"):
        model = "pro"
    return LaunchSpec(
        argv=(_NODE_BINARY, f"{_BIN_DIRECTORY}/gemini", "--acp", "--model", model),
        renames_model=True,
        environment={
            "GEMINI_CLI_HOME": AGENT_HOME_DIRECTORY,
            "GEMINI_CLI_NO_RELAUNCH": "true",
            "GEMINI_API_KEY": PLACEHOLDER_API_KEY,
            "GOOGLE_GEMINI_BASE_URL": GATEWAY_URL,
        },
        home_files={
            ".gemini/settings.json": json.dumps(settings),
            ".gemini/GEMINI.md": DEVELOPER_INSTRUCTIONS,
            ".gemini/trustedFolders.json": json.dumps({"/repo": "DO_NOT_TRUST"}),
        },
    )


def _create_opencode_spec(profile: AgentProfile) -> LaunchSpec:
    if not profile.model:
        raise JanitorError(
            "opencode has no default model.", "Set `model` in its profile, or JANITOR_MODEL."
        )
    model_settings: dict[str, object] = {}
    if profile.effort:
        model_settings["options"] = {"reasoningEffort": profile.effort}
    if window := profile.context_window:
        model_settings["limit"] = {"context": window, "output": window // 4}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{GATEWAY_URL}/v1", "apiKey": PLACEHOLDER_API_KEY},
        "models": {profile.model: model_settings},
    }
    settings = {
        "provider": {"gateway": provider},
        "enabled_providers": ["gateway"],
        "model": f"gateway/{profile.model}",
        "agent": {"title": {"disable": True}},
        "permission": {"webfetch": "deny", "websearch": "deny"},
        "instructions": [f"{AGENT_HOME_DIRECTORY}/instructions.md"],
        "share": "disabled",
        **dict.fromkeys(("snapshot", "formatter", "lsp"), False),
    }
    disabled_features = (
        "AUTOUPDATE",
        "CLAUDE_CODE",
        "DEFAULT_PLUGINS",
        "EXTERNAL_SKILLS",
        "MODELS_FETCH",
        "PROJECT_CONFIG",
    )
    return LaunchSpec(
        argv=(f"{_BIN_DIRECTORY}/opencode", "acp"),
        environment={
            "OPENCODE_CONFIG_CONTENT": json.dumps(settings),
            "OPENCODE_PURE": "1",
            "XDG_DATA_HOME": AGENT_HOME_DIRECTORY,
            **{f"OPENCODE_DISABLE_{feature}": "1" for feature in disabled_features},
        },
        home_files={"instructions.md": DEVELOPER_INSTRUCTIONS},
        # opencode runs the plugins in these paths even with project config disabled.
        masked_names=(".opencode", "opencode.json", "opencode.jsonc"),
    )


AGENT_PRESETS: Mapping[str, AgentPreset] = {
    "claude": AgentPreset(
        "@agentclientprotocol/claude-agent-acp", "0.117.1", "anthropic", _create_claude_spec
    ),
    "codex-acp": AgentPreset(
        "@agentclientprotocol/codex-acp", "2.14.1", "responses", _create_codex_acp_spec
    ),
    "gemini": AgentPreset("@google/gemini-cli", "0.72.0", "gemini", _create_gemini_spec),
    "opencode": AgentPreset("opencode-ai", "1.19.6", "chat", _create_opencode_spec),
}


def get_api_name(profile: AgentProfile) -> ModelApiName:
    return profile.api or ("responses" if profile.is_codex else AGENT_PRESETS[profile.program].api)


def create_custom_launch_spec(profile: AgentProfile) -> LaunchSpec:
    if not (program := shutil.which(profile.command[0])):
        raise JanitorError(
            f"The agent's program `{profile.command[0]}` was not found.",
            "Install it, or correct `command` in its profile.",
        )
    return LaunchSpec(
        argv=(
            program,
            *(_expand_placeholders(argument, profile) for argument in profile.command[1:]),
        ),
        read_only_mounts={path: str(path) for path in profile.mounts},
        environment={
            "HOME": AGENT_HOME_DIRECTORY,
            "OPENAI_BASE_URL": f"{GATEWAY_URL}/v1",
            **dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), GATEWAY_URL),
            **dict.fromkeys(
                ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), PLACEHOLDER_API_KEY
            ),
        },
    )


def apply_profile_environment(launch_spec: LaunchSpec, profile: AgentProfile) -> LaunchSpec:
    profile_variables = {
        name: _expand_placeholders(value, profile) for name, value in profile.env.items()
    }
    return replace(launch_spec, environment={**launch_spec.environment, **profile_variables})


def _expand_placeholders(text: str, profile: AgentProfile) -> str:
    for name, value in {
        "url": GATEWAY_URL,
        "model": profile.model,
        "effort": profile.effort,
    }.items():
        text = text.replace(f"{{{name}}}", value or "")
    return text
