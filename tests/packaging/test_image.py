"""Tests the image under Podman, with the options of deploy/compose.yml."""

import hmac
import json
import ssl
import subprocess
import time
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.docs import ROOT
from tests.support.repositories.git import LocalRepo

IMAGE = "localhost/janitor"
SECRET = "a dummy secret"
SECCOMP = f"seccomp={ROOT}/deploy/seccomp.json"
UNMASK = "unmask=/proc/*"
# As Podman spells them. Loading an AppArmor profile would change the host, so that one is left out.
PODMAN_OPTIONS = {
    "seccomp=seccomp.json": SECCOMP,
    "systempaths=unconfined": UNMASK,
    "apparmor=janitor": "apparmor=unconfined",
}
DELIVERY = {
    "action": "created",
    "installation": {"id": 1},
    "repository": {
        "id": 2,
        "owner": {"login": "acme"},
        "name": "widgets",
        "default_branch": "main",
    },
    "sender": {"login": "maintainer", "type": "User"},
    "issue": {
        "number": 3,
        "title": "Tidy up",
        "body": "",
        "state": "open",
        "user": {"login": "maintainer"},
    },
    "comment": {"id": 4, "body": "/janitor help", "user": {"login": "maintainer"}},
}

PYTHON_TEST = """import sys, cart
def test_total():
    assert sys.version_info[:2] == (3, 12)
    assert cart.get_total() == 3
"""
NODE_TEST = """const { equal } = require("node:assert");
require("node:test")("total", () => equal(require("./cart").getTotal(), 3));
"""
C_EXTENSION = """#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "price"};
PyMODINIT_FUNC PyInit_price(void) { return PyModule_Create(&module); }
"""
# For each project, the files of its base, those of its fix, and the downloads that it needs.
PROJECTS = {
    "older Python with an extension": (
        {
            ".python-version": "3.12\n",
            "setup.py": (
                "from setuptools import Extension, setup\n"
                "extension = Extension('price', ['price.c'])\n"
                "setup(name='cart', py_modules=['cart'], ext_modules=[extension])\n"
            ),
            "price.c": C_EXTENSION,
            "cart.py": "import price\ndef get_total(): return 2\n",
            "tests/test_import.py": "def test_import(): import cart\n",
        },
        {"cart.py": "import price\ndef get_total(): return 3\n", "tests/test_cart.py": PYTHON_TEST},
        ("python 3.12", "gcc"),
    ),
    "pnpm": (
        {
            "package.json": json.dumps(
                {"packageManager": "pnpm@10.33.0", "scripts": {"test": "node --test"}}
            ),
            "pnpm-lock.yaml": "lockfileVersion: '9.0'\nimporters:\n  .: {}\n",
            "cart.js": "exports.getTotal = () => 2;\n",
            "import.test.js": 'require("node:test")("import", () => require("./cart"));\n',
        },
        {"cart.js": "exports.getTotal = () => 3;\n", "cart.test.js": NODE_TEST},
        ("node", "pnpm 10.33.0"),
    ),
}


def load_compose_service(file, name="janitor"):
    return YAML(typ="safe").load(ROOT / "deploy" / file)["services"][name]


def run_podman(*arguments):
    return subprocess.run(["podman", "--runtime=runc", *arguments], capture_output=True, text=True)


def run_container(*arguments, replacements=None, network="none"):
    """`instead` replaces security options, or with None drops them."""
    service = load_compose_service("compose.yml")
    security = [
        (replacements or {}).get(option, option)
        for option in (PODMAN_OPTIONS.get(option, option) for option in service["security_opt"])
    ]
    options = [
        *(f"--security-opt={option}" for option in security if option),
        *(f"--cap-drop={option}" for option in service["cap_drop"]),
        *(f"--tmpfs={option}" for option in service["tmpfs"]),
        f"--read-only={service['read_only']}",
    ]
    return run_podman(
        "run",
        f"--network={network}",
        "--ulimit=nofile=1024",
        "--ulimit=nproc=1024",
        *options,
        *arguments,
    )


def test_image_demo_completes():
    demo = run_container("--rm", IMAGE, "demo", "--once")

    assert "All scenarios finished" in demo.stdout, demo.stderr


@pytest.mark.parametrize("name", PROJECTS)
def test_image_downloads_toolchains_and_proves_fix(name, tmp_path):
    base_files, fix_files, expected_downloads = PROJECTS[name]
    repo = LocalRepo.create(tmp_path / "project", base_files)
    base = repo.head
    head = repo.commit(fix_files)
    ca_bundle = ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt"

    proof = run_container(
        "--rm",
        f"--volume={repo.path}:/project:U",
        f"--volume={ca_bundle}:/authorities.pem:ro",
        "--env=SSL_CERT_FILE=/authorities.pem",
        IMAGE,
        *("prove", "--base", base, "--head", head, "--repo", "/project", "--json"),
        network="host",
    )

    assert proof.returncode == 0, proof.stdout + proof.stderr
    assert json.loads(proof.stdout)["verdict"] == "proven"
    for download in expected_downloads:
        assert f"Downloading {download}" in proof.stderr


def test_image_as_non_root_user_stores_webhook_in_volume():
    def exec_in_container(*command):
        return run_podman("exec", container, *command).stdout.strip()

    def wait_until_healthy():
        while run_podman("healthcheck", "run", container).returncode:
            assert run_podman("exec", container, "true").returncode == 0, run_podman(
                "logs", container
            ).stderr
            time.sleep(0.5)

    def deliver(secret):
        body = json.dumps(DELIVERY)
        signature = hmac.digest(secret.encode(), body.encode(), "sha256").hex()
        headers = (
            "X-GitHub-Event: issue_comment",
            "X-GitHub-Delivery: 1",
            f"X-Hub-Signature-256: sha256={signature}",
        )
        options = [
            word
            for header in (*headers, "Content-Type: application/json")
            for word in ("-H", header)
        ]
        return exec_in_container(
            "curl", "-sw", " %{http_code}", *options, "-d", body, "http://127.0.0.1:3000/webhook"
        )

    container = run_container(
        "--detach", f"--env=JANITOR_WEBHOOK_SECRET={SECRET}", IMAGE
    ).stdout.strip()
    try:
        wait_until_healthy()
        assert exec_in_container("id", "-u") == "10001"
        assert exec_in_container("make", "--version").startswith("GNU Make")  # from TOOLCHAINS
        assert deliver("another secret").endswith(" 401")
        assert deliver(SECRET) == "Stored. 202"

        run_podman("stop", container)
        assert (
            run_podman("inspect", "--format={{.State.ExitCode}}", container).stdout.strip() == "0"
        )
        run_podman("start", container)
        wait_until_healthy()
        assert json.loads(exec_in_container("janitor", "status", "--json"))["deliveries"] == {
            "stored": 1
        }
    finally:
        run_podman("rm", "--force", "--volumes", container)


def test_image_without_unmask_option_reports_it():
    refused = run_container("--rm", IMAGE, replacements={UNMASK: None})

    assert refused.returncode == 2
    assert "`--security-opt 'unmask=/proc/*'`" in refused.stderr


@pytest.mark.parametrize("call", ["mount", "pivot_root", "sethostname", "umount2", "unshare"])
def test_image_with_system_call_removed_reports_seccomp_profile(call, tmp_path):
    profile = json.loads(Path(SECCOMP.partition("=")[2]).read_text())
    for rule in profile["syscalls"]:
        rule["names"] = [name for name in rule["names"] if name != call] or ["getpid"]
    (tmp_path / "seccomp.json").write_text(json.dumps(profile))

    refused = run_container(
        "--rm", "--timeout=30", IMAGE, replacements={SECCOMP: f"seccomp={tmp_path}/seccomp.json"}
    )

    assert "`--security-opt seccomp=deploy/seccomp.json`" in refused.stderr
    assert "unmask" not in refused.stderr


def test_image_supports_cluster_compose_file():
    guards = ("security_opt", "cap_drop", "read_only", "tmpfs")
    for name in ("janitor", "worker"):
        service = load_compose_service("compose.postgres.yml", name)
        assert [service[key] for key in guards] == [
            load_compose_service("compose.yml")[key] for key in guards
        ]

    alone = run_container(
        "--rm", "--env=JANITOR_DATABASE_URL=postgresql://janitor@127.0.0.1/janitor", IMAGE, "worker"
    )
    assert "cannot be opened: connection failed" in alone.stderr
