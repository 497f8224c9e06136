"""A fake of ChatGPT's login server, which real Codex reaches on loopback."""

import json
import re
import time

import jwt
from starlette.requests import Request
from starlette.responses import JSONResponse


class FakeChatGptServer:
    """Each refresh token is single-use, and `model` accepts only the newest access token."""

    def __init__(self, model):
        self.model = model
        self.code_entered = True
        self.generation = 0
        self.paths = []
        self.inference_headers = []

    def issue_tokens(self, lifetime=3600):
        self.generation += 1
        account = {"chatgpt_account_id": "acme", "chatgpt_plan_type": "plus"}
        claims = {
            "email": "maintainer@example.com",
            "https://api.openai.com/auth": account,
            "n": self.generation,
        }
        key = jwt.Key.load("dummy" * 8, "HS256")
        access = jwt.encode(claims | {"exp": int(time.time()) + lifetime}, key)
        self.model.key = access
        identity = jwt.encode(claims, key)
        return {
            "id_token": identity,
            "access_token": access,
            "refresh_token": f"refresh-{self.generation}",
        }

    def log_in(self, home, lifetime=3600):
        home.mkdir(parents=True)
        tokens = self.issue_tokens(lifetime) | {"account_id": "acme"}
        saved = {
            "auth_mode": "chatgpt",
            "tokens": tokens,
            "last_refresh": time.strftime("%FT%TZ", time.gmtime()),
        }
        (home / "auth.json").write_text(json.dumps(saved))
        (home / "config.toml").write_text(f'chatgpt_base_url = "{self.url}/backend-api/"\n')

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        self.paths.append(request.url.path)
        if request.url.path == "/backend-api/codex/responses":
            self.inference_headers.append(request.headers)
            await self.model.serve({**scope, "path": "/v1/responses"}, receive, send)
        elif request.url.path.endswith("/deviceauth/token") and not self.code_entered:
            await JSONResponse({}, 403)(scope, receive, send)
        elif "/deviceauth/" in request.url.path:
            field_names = (
                "device_auth_id",
                "user_code",
                "authorization_code",
                "code_challenge",
                "code_verifier",
            )
            await JSONResponse(dict.fromkeys(field_names, "dummy") | {"interval": "0"})(
                scope, receive, send
            )
        elif request.url.path != "/oauth/token":
            await JSONResponse({}, 404)(scope, receive, send)
        elif re.search(
            rf"authorization_code|refresh-{self.generation}\b".encode(), await request.body()
        ):
            await JSONResponse(self.issue_tokens())(scope, receive, send)
        else:
            await JSONResponse({"error": {"code": "refresh_token_reused"}}, 401)(
                scope, receive, send
            )
