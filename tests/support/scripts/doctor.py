"""Model scripts and variables for `janitor doctor --live`."""

from app.demo.model import RunShell

PROBE_HEADING = "# Connection check"
READ_PROBE_FILE = RunShell("cat probe.txt")


def answer_with_tool_output(turn):
    return {"content": turn.outputs[-1].split()[-1]}


def script_probe_turn(model):
    model.respond_always(PROBE_HEADING, READ_PROBE_FILE, answer_with_tool_output)


def build_app_variables(github):
    return {
        "JANITOR_APP_ID": str(github.app.id),
        "JANITOR_PRIVATE_KEY": github.private_key,
        "JANITOR_WEBHOOK_SECRET": github.webhooks.secret,
        "JANITOR_GITHUB_API_URL": github.api_url,
        "JANITOR_ALLOWED_OWNERS": "acme",
    }
