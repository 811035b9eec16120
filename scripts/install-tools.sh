#!/usr/bin/env bash
# Usage: install-tools.sh [ruff | grpcurl | spark | servers | iceberg-kit]...
# Installs the heavier test tools (default: all but iceberg-kit) into .tools/. A tool that is up to date is left alone.
set -euo pipefail
cd "$(dirname "$0")/.."

GRPCURL_VERSION=1.9.3

need() {
  command -v "$1" >/dev/null || { echo "$2" >&2; exit 1; }
}

install_ruff() {
  bash scripts/venv.sh ruff scripts/tools/ruff.txt
}

install_grpcurl() {
  local stamp=.tools/grpcurl/installed-$GRPCURL_VERSION
  if [ -e "$stamp" ]; then return; fi
  need micromamba "grpcurl is installed from conda-forge. Put micromamba on PATH."
  echo "Installing grpcurl $GRPCURL_VERSION into .tools/grpcurl" >&2
  rm -rf .tools/grpcurl
  micromamba create --yes --quiet --root-prefix "$PWD/.tools/mamba" --prefix "$PWD/.tools/grpcurl" \
    --override-channels --channel conda-forge "grpcurl=$GRPCURL_VERSION" >&2
  touch "$stamp"
}

install_spark() {
  need java "Spark needs Java 17 or 21. Put java on PATH."
  bash scripts/venv.sh spark scripts/tools/spark.txt
  local pom=scripts/tools/spark-jars.xml
  if cmp -s "$pom" .tools/spark-jars/installed.xml; then return; fi
  need mvn "Spark's Delta and Iceberg jars are fetched by Maven. Put mvn on PATH."
  echo "Installing $pom into .tools/spark-jars" >&2
  rm -rf .tools/spark-jars
  mvn --batch-mode --quiet --file "$pom" dependency:copy-dependencies \
    -DincludeScope=runtime -DoutputDirectory="$PWD/.tools/spark-jars" >&2
  cp "$pom" .tools/spark-jars/installed.xml
}

install_servers() {
  bash scripts/install-servers.sh
}

install_iceberg-kit() {
  bash scripts/install-iceberg-kit.sh
}

if [ $# -eq 0 ]; then set -- ruff grpcurl spark servers; fi
for tool in "$@"; do
  case $tool in
    ruff | grpcurl | spark | servers | iceberg-kit) "install_$tool" ;;
    *) echo "Usage: install-tools.sh [ruff | grpcurl | spark | servers | iceberg-kit]..." >&2; exit 2 ;;
  esac
done
