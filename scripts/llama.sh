#!/bin/sh
# Puts llama.cpp and a small model in LLAMA_DIRECTORY or .tools/llama, for tests/llama.
set -eu
cd "$(dirname "$0")/.."
llama="${LLAMA_DIRECTORY:-$PWD/.tools/llama}"

[ -x "$llama/server/bin/llama-server" ] || .venv/bin/python - "$llama/server" <<'PYTHON'
import asyncio
import sys

import rattler


async def install_server(prefix):
    virtual_packages = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], ["llama.cpp 9222.* cpu*"], virtual_packages=virtual_packages)
    await rattler.install(records, prefix, show_progress=False)


asyncio.run(install_server(sys.argv[1]))
PYTHON

# huggingface-hub 2.10 raises OverflowError if HF_HUB_ETAG_TIMEOUT is large, as it is for mirrors.
[ -e "$llama/model.gguf" ] ||
    .venv/bin/uv run --quiet --no-project --isolated --python .venv/bin/python \
        --with gguf==0.19.0 --with safetensors==0.8.0 --with 'huggingface-hub<2' \
        scripts/convert_to_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct "$llama/model.gguf"
