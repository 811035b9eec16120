#!/usr/bin/env bash
# Usage: build-spark.sh [lint | format]
# Builds clients/spark/target/lakegate-spark.jar, unless it is newer than its sources.
set -euo pipefail
cd "$(dirname "$0")/../clients/spark"

command -v mvn >/dev/null || { echo "The Spark plug-in is built with Maven and Java 17 or 21. Put mvn on PATH." >&2; exit 1; }
jar=target/lakegate-spark.jar
case ${1:-} in
  lint) goals=(spotless:check checkstyle:check) ;;
  format) goals=(spotless:apply) ;;
  "")
    if [ -e $jar ] && [ -z "$(find pom.xml src ../../proto -newer $jar -print -quit)" ]; then exit; fi
    # Maven would shade the old jar a second time.
    rm -f $jar
    goals=(package)
    ;;
  *) echo "Usage: build-spark.sh [lint | format]" >&2; exit 2 ;;
esac
mvn --batch-mode --quiet "${goals[@]}" || { [ $# -gt 0 ] || rm -f $jar; exit 1; }
