#!/usr/bin/env bash
# Installs the stand-ins for Azure, Google Cloud Storage and HDFS into .tools/stores. What is up to date is left alone.
set -euo pipefail
cd "$(dirname "$0")/.."

AZURITE_VERSION=3.35.0
FAKE_GCS_VERSION=1.56.1
prefix=$PWD/.tools/stores

# Usage: install NAME STAMP PROGRAM...
install() {
  local name=$1 stamp=$2 program
  shift 2
  if [ "$(cat "$prefix/$name/installed.txt" 2>/dev/null)" = "$stamp" ]; then return; fi
  for program in "$@"; do
    command -v "$program" >/dev/null || { echo "Installing $name needs $program. Put it on PATH." >&2; exit 1; }
  done
  echo "Installing $name into .tools/stores" >&2
  rm -rf "${prefix:?}/$name"
  mkdir -p "$prefix/$name"
  "install_$name" "$prefix/$name" >&2
  echo "$stamp" >"$prefix/$name/installed.txt"
}

install_azurite() {
  npm install --prefix "$1" --ignore-scripts --no-audit --no-fund --loglevel=error "azurite@$AZURITE_VERSION"
}

install_gcs() {
  GOBIN=$1 go install "github.com/fsouza/fake-gcs-server@v$FAKE_GCS_VERSION"
}

install_hdfs() {
  mvn --batch-mode --quiet --file scripts/stores/hdfs.xml dependency:copy-dependencies \
    -DincludeScope=runtime -DoutputDirectory="$1/jars"
  javac -proc:none -classpath "$1/jars/*" -d "$1/classes" scripts/stores/Hdfs.java
}

install azurite "$AZURITE_VERSION" npm
install hdfs "$(cat scripts/stores/* | cksum)" mvn javac
install gcs "$FAKE_GCS_VERSION" go
bash scripts/venv.sh stores/python scripts/tools/stores.txt
