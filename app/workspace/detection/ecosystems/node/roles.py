"""Classifies a package script's command by role, from its program or the script's name."""

import re
from typing import Literal

# "members": it runs a script in each workspace package. "browser": tests that need one.
# "omitted": it needs the network, edits files, or measures something.
type Role = Literal["test", "build", "lint", "types", "members", "browser", "omitted", "unknown"]

# What precedes the program that decides a command's role.
LAUNCHERS = re.compile(
    r"""(?:\w+=(?:'[^']*'|"[^"]*"|[^\s'"])* +|(?:cross-env|env|npx|bunx|--?[\w=-]*) +"""
    r"|(?:p?npm|yarn|bun)(?: +(?:exec|run|x))? +(?!test|audit|install|ci\b|i\b|pack|publish|dlx)"
    r"|(?:node +)?[\w./]*node_modules/\.bin/)*"
)
RUNNER = re.compile(
    r"(?:^|[\s/])(?:jest|vitest|_?mocha|ts-mocha|ava|tape?|jasmine|uvu|borp|qunit|lab|bun test"
    r"|(?:node|tsx)(?: \S+){0,20}? --test)(?:\.js)?(?=\s|$)"
)
RECURSIVE_RUN = re.compile(
    r"\b(?:pnpm .*?(?<= )(?:-r|--recursive|--filter|-F)|npm .*?(?<= )(?:--workspaces|-ws)"
    r"|bun .*?(?<= )(?:--filter|--workspaces)|yarn workspaces|lerna (?:run|exec)|turbo|nx)"
    r"(?=[ =]|$)"
)
INSTALLATION = re.compile(r"(?:p?npm|yarn|bun)\b.*? (?:install|ci|i)(?= |$)")
FIX_OPTION = re.compile(r" --fix(?:-[\w-]+)?(?=\s|$)")

# The first pattern that matches the start of the command decides.
PROGRAM_ROLES: tuple[tuple[Role, str], ...] = (
    (
        "omitted",
        r"(?:(?:p?npm|yarn|bun)\S*(?: npm)? (?:audit|outdated|publish|dlx)|aud|audit-ci|nsp|snyk"
        r"|codecov|coveralls|size-limit|bundlesize|bundlewatch|installed-check|ls-engines"
        r"|(?:prettier|biome|oxfmt)\b.* (?:--write|-w|--apply)|dprint fmt|oxfmt(?!.* --check))",
    ),
    (
        "browser",
        r"karma|cypress|playwright|playwright-test|wdio|testcafe|nightwatch|web-test-runner|wtr"
        r"|zuul|airtap|testling|testem|mochify|vitest\b.* --(?:browser|project[ =]browser\S*)",
    ),
    (
        "types",
        r"(?:vue-)?ts(?:c|go)\b.*--noEmit|tsd|tstyche|dtslint|flow|attw|svelte-check|type-coverage"
        r"|publint",
    ),
    (
        "lint",
        r"eslint|xo|(?:semi|ts-|neo)?standard|prettier|biome|oxlint|oxfmt|tslint|jshint|jscs|rslint"
        r"|stylelint|markdownlint(?:-cli2?)?|dprint|knip|depcheck|eclint|cspell|remark|gts|madge"
        r"|lockfile-lint|editorconfig-checker|(?:next|ng|vp|deno) (?:lint|check)",
    ),
    (
        "build",
        r"(?:vue-)?ts(?:c|go)|tshy|tsup|tsdown|rollup|rolldown|webpack|esbuild|babel|swc|unbuild"
        r"|microbundle|bunchee|vite build|prisma generate|node-gyp|rimraf|del(?:-cli)?|shx|rm|mkdir"
        r"|mkdirp|cp|mv|echo|exit|true",
    ),
)
# The first pattern that matches a word of the script's name decides.
NAME_ROLES: tuple[tuple[Role, str], ...] = (
    ("omitted", r"audit|bench(?:marks?)?|perf|size|fix|watch|coveralls|codecov|deno|release"),
    ("browser", r"browsers?|karma|cypress|playwright"),
    ("types", r"types?|typecheck|typings?|typescript|tsc|tsd|dts|flow"),
    ("lint", r"\w*lint|format|fmt|prettier|style|spellcheck"),
    ("build", r"build|compile|transpile|bundle|generate|codegen|clean|prepare"),
)


def get_program_text(command: str) -> str:
    """Return `command` without its launcher prefix."""
    launchers = LAUNCHERS.match(command)
    return command[launchers.end() if launchers else 0 :]


def get_command_role(command: str) -> Role:
    if RECURSIVE_RUN.search(command):
        is_build = re.search(r"\bbuild\b", command) and "test" not in command
        return "build" if is_build else "members"
    text = get_program_text(command)
    if INSTALLATION.match(text) or re.match(r"npm@\S+ audit", text):
        return "omitted"
    for role, pattern in PROGRAM_ROLES:
        if re.match(rf"(?:{pattern})(?=[\s@]|$)", text):
            return role
    return "test" if RUNNER.search(text) else "unknown"


def get_name_role(script_name: str) -> Role:
    words = re.split(r"[^a-z]+", re.sub(r"^(?:pre|post)(?!pare|ttier)", "", script_name.lower()))
    if words[0] == "build":  # Such as `build:types` and `build:browser`.
        return "build"
    for role, pattern in NAME_ROLES:
        if any(re.fullmatch(pattern, word) for word in words):
            return "unknown" if role == "build" and words[0] == "test" else role
    return "lint" if words[0] == "check" else "unknown"
