import os
import subprocess
import sys
from pathlib import Path


def test_demo_once_completes_outside_checkout_and_leaves_no_files(tmp_path):
    janitor = Path(sys.executable).with_name("janitor")
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TMPDIR": str(tmp_path)}

    demo = subprocess.run(
        [janitor, "demo", "--once"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )

    assert demo.returncode == 0, demo.stderr
    assert "All scenarios finished" in demo.stdout
    assert list(tmp_path.iterdir()) == []
