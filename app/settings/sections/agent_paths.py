"""The files that instruct or configure coding agents. They are protected paths by default."""

# A name covers a file, a directory or a symlink. Patterns are in .gitignore syntax.
_PATTERNS_BY_AGENT = {
    "Shared by several agents": (
        "AGENTS.md AGENTS.*.md AGENT.md .agents .agent .aiignore .aiexclude"
    ),
    "MCP": ".mcp.json mcp.json mcp_config.json",
    "Rule generators": ".ruler .rulesync",
    "Aider": ".aider.* .aiderignore CONVENTIONS.md",
    "Amazon Q": ".amazonq AmazonQ.md",
    "Amp": ".amp",
    "Augment": ".augment .augment-guidelines .augmentignore",
    "Claude Code": "CLAUDE.md CLAUDE.local.md .claude .claude.json .claude-plugin",
    "Cline": ".cline .clinerules .clineignore",
    "Codex": ".codex",
    "Continue": ".continue .continuerc.json .continuerules .continueignore",
    "Copilot": (
        ".github/copilot-instructions.md .github/copilot .github/instructions .github/prompts "
        ".github/agents .github/chatmodes .github/skills .github/hooks .copilot "
        ".vscode/settings.json"
    ),
    "Crush": "CRUSH.md crush.json .crush.json",
    "Cursor": ".cursor .cursorrules .cursorignore .cursorindexingignore",
    "Factory": ".factory",
    "Firebase Studio": ".idx/airules.md",
    "Gemini": "GEMINI.md .gemini .geminiignore",
    "Goose": ".goose .goosehints .gooseignore",
    "Junie and AI Assistant": ".junie .aiassistant",
    "Kilo Code": ".kilo .kilocode .kilocoderules .kilocodemodes .kilocodeignore",
    "Kiro": ".kiro",
    "opencode": ".opencode .opencode.json opencode.json opencode.jsonc",
    "OpenHands": ".openhands",
    "Qwen Code": "QWEN.md .qwen .qwenignore",
    "Roo Code": ".roo .roorules .roorules-* .roomodes .rooignore",
    "Trae": ".trae",
    "Warp": "WARP.md",
    "Windsurf": ".windsurf .windsurfrules .codeiumignore .devin",
    "Zed": ".zed .rules",
}

# They match at any depth: an agent that starts in a subdirectory reads its files.
AGENT_PATHS = tuple(
    f"**/{pattern}" for patterns in _PATTERNS_BY_AGENT.values() for pattern in patterns.split()
)
