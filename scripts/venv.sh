#!/usr/bin/env bash
# Usage: venv.sh NAME REQUIREMENTS
# Makes the Python environment .tools/NAME, unless it already holds exactly these requirements.
set -euo pipefail
cd "$(dirname "$0")/.."

target=.tools/$1
requirements=$2
if cmp -s "$requirements" "$target/installed.txt" && [ -x "$target/bin/python" ]; then exit 0; fi

python=${PYTHON:-python3}
if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
  echo "The tests need Python 3.11 or newer. Put it on PATH as python3, or name it in PYTHON." >&2
  exit 1
fi
echo "Installing $requirements into $target" >&2
"$python" -m venv --clear "$target"
"$target/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile -r "$requirements"
cp "$requirements" "$target/installed.txt"
