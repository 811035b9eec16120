#!/usr/bin/env bash
# Checks the types of the Python client and of the examples that use it, with mypy in strict mode.
set -euo pipefail
cd "$(dirname "$0")/.."

bash scripts/install-python-client.sh
.tools/client/bin/mypy --config-file clients/python/pyproject.toml --cache-dir .tools/mypy-cache \
  clients/python/src/lakegate/*.py examples/python/*.py
