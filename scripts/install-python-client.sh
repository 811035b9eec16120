#!/usr/bin/env bash
# Builds clients/python and installs it into the environment .tools/client, beside what checks and tests it.
set -euo pipefail
cd "$(dirname "$0")/.."

bash scripts/venv.sh client scripts/tools/client.txt
.tools/client/bin/python -m pip install --quiet --disable-pip-version-check --no-index --no-build-isolation \
  --check-build-dependencies ./clients/python
