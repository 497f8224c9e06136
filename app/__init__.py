"""The platform that bots run on. It imports no bot; `app.main` wires them in."""
