"""A minimal client for testing the simulated GitHub without any of the product's code."""

import asyncio
import os
import subprocess
import time
from base64 import b64encode
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import jwt

from app.demo.github import HostedRepository, SimulatedGitHub, SimulatedUser
from app.demo.github.credentials import get_app_key
from tests.support.openapi import find_openapi_violations

LINES = [f"line {number}\n" for number in range(1, 41)]
FILES = {"widgets.py": "".join(LINES), "docs/guide.md": "Guide\n"}


def edit_lines(**changes):
    """Return `widgets.py` with lines replaced, as in `edit_lines(line_5=text)`."""
    return {
        "widgets.py": "".join(
            changes.get(f"line_{number}", line) for number, line in enumerate(LINES, 1)
        )
    }


@dataclass
class RawGitHubClient:
    github: SimulatedGitHub
    repo: HostedRepository
    maintainer: SimulatedUser
    client: httpx.AsyncClient
    token: str

    def create_jwt(self, **claims):
        now = int(time.time())
        return jwt.encode(
            {"iss": str(self.github.app.id), "iat": now - 60, "exp": now + 540} | claims,
            jwt.Key.load(get_app_key(), "RS256"),
            "RS256",
        )

    async def call(self, request, json=None, *, token=None, headers=None):
        """Send `request`. `GET issues` is relative to the repository, and `GET /app` to the API."""
        method, _, path = request.partition(" ")
        if "://" in path:
            url = path
        elif path.startswith("/"):
            url = self.github.api_url + path
        else:
            url = f"{self.repo.url}/{path}".rstrip("/")
        headers = {"Authorization": f"Bearer {token or self.token}", **(headers or {})}
        return await self.client.request(method, url, json=json, headers=headers)

    async def request_json(self, request, json=None, **options):
        response = await self.call(request, json, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    async def request_token(self, **restrictions):
        path = f"/app/installations/{self.repo.installation.id}/access_tokens"
        return await self.call(f"POST {path}", restrictions, token=self.create_jwt())

    async def create_scoped_token(self, **permissions):
        return (await self.request_token(permissions=permissions)).json()["token"]

    async def run_git(self, directory: Path, *arguments, token=None):
        credentials = b64encode(f"x-access-token:{token or self.token}".encode()).decode()
        settings = [
            f"http.extraHeader=Authorization: Basic {credentials}",
            "user.name=Janitor",
            "user.email=app@example.com",
        ]
        command = ["git", *(word for setting in settings for word in ("-c", setting)), *arguments]
        env = {"PATH": os.environ["PATH"], "GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_NOSYSTEM": "1"}
        return await asyncio.to_thread(
            subprocess.run, command, cwd=directory, env=env, capture_output=True, text=True
        )


@asynccontextmanager
async def start_simulator(**options):
    async with (
        SimulatedGitHub(observer=find_openapi_violations, **options) as github,
        httpx.AsyncClient(verify=False, trust_env=False) as client,
    ):
        repo = await github.create_repository("acme/widgets", FILES)
        yield RawGitHubClient(
            github,
            repo,
            repo.add_user("maintainer", role="write"),
            client,
            github.create_token("acme"),
        )
