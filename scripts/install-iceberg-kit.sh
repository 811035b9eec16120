#!/usr/bin/env bash
# Installs Iceberg's REST Compatibility Kit and its catalog server into .tools/iceberg-kit, unless it is up to date.
set -euo pipefail
cd "$(dirname "$0")/.."

sources=scripts/iceberg-kit
target=.tools/iceberg-kit

if diff -rq "$sources" "$target/installed" >/dev/null 2>&1; then exit 0; fi
for tool in javac mvn; do
  command -v "$tool" >/dev/null || { echo "The Iceberg kit needs a JDK 17 or 21 and Maven. Put $tool on PATH." >&2; exit 1; }
done
echo "Installing $sources into $target" >&2
rm -rf "$target"
mvn --batch-mode --quiet --file "$sources/jars.xml" dependency:copy-dependencies \
  -DincludeScope=runtime -DoutputDirectory="$PWD/$target/jars" >&2
javac -proc:none -classpath "$target/jars/*" -d "$target/classes" "$sources"/*.java
cp -R "$sources" "$target/installed"
