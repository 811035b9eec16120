#!/usr/bin/env bash
# Installs what the mirror's long tests run: Kafka, Debezium and PostgreSQL into .tools/, and the Kafka example's client.
set -euo pipefail
cd "$(dirname "$0")/.."

POSTGRESQL_VERSION=18.6

pom=scripts/tools/kafka-jars.xml
if ! cmp -s "$pom" .tools/kafka-jars/installed.xml; then
  command -v mvn >/dev/null || { echo "Kafka and Debezium are fetched by Maven. Put mvn on PATH." >&2; exit 1; }
  echo "Installing $pom into .tools/kafka-jars" >&2
  rm -rf .tools/kafka-jars
  mvn --batch-mode --quiet --file "$pom" dependency:copy-dependencies \
    -DincludeScope=runtime -DoutputDirectory="$PWD/.tools/kafka-jars" >&2
  cp "$pom" .tools/kafka-jars/installed.xml
fi

stamp=.tools/postgresql/installed-$POSTGRESQL_VERSION
if [ ! -e "$stamp" ]; then
  command -v micromamba >/dev/null || { echo "PostgreSQL is installed from conda-forge. Put micromamba on PATH." >&2; exit 1; }
  echo "Installing PostgreSQL $POSTGRESQL_VERSION into .tools/postgresql" >&2
  rm -rf .tools/postgresql
  micromamba create --yes --quiet --root-prefix "$PWD/.tools/mamba" --prefix "$PWD/.tools/postgresql" \
    --override-channels --channel conda-forge "postgresql=$POSTGRESQL_VERSION" >&2
  touch "$stamp"
fi

npm ci --silent --prefix examples/kafka-mirror >&2
