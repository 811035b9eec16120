#!/usr/bin/env bash
# Usage: install-tools.sh [ruff | grpcurl | spark | servers | browser | iceberg-kit]...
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
  install_jars spark-jars
  install_jars spark-s3-jars
}

install_jars() {
  local pom=scripts/tools/$1.xml folder=.tools/$1
  if cmp -s "$pom" "$folder/installed.xml"; then return; fi
  need mvn "Spark's jars for Delta, Iceberg and S3 are fetched by Maven. Put mvn on PATH."
  echo "Installing $pom into $folder" >&2
  rm -rf "$folder"
  mvn --batch-mode --quiet --file "$pom" dependency:copy-dependencies \
    -DincludeScope=runtime -DoutputDirectory="$PWD/$folder" >&2
  cp "$pom" "$folder/installed.xml"
}

install_servers() {
  bash scripts/install-servers.sh
}

install_browser() {
  bash scripts/install-browser.sh
}

install_iceberg-kit() {
  bash scripts/install-iceberg-kit.sh
}

if [ $# -eq 0 ]; then set -- ruff grpcurl spark servers browser; fi
for tool in "$@"; do
  case $tool in
    ruff | grpcurl | spark | servers | browser | iceberg-kit) "install_$tool" ;;
    *) echo "Usage: install-tools.sh [ruff | grpcurl | spark | servers | browser | iceberg-kit]..." >&2; exit 2 ;;
  esac
done
