#!/usr/bin/env bash
# Installs the catalogs that the tests run, and their other clients, into .tools. What is up to date is left alone.
set -euo pipefail
cd "$(dirname "$0")/.."

bash scripts/install-tools.sh spark servers iceberg-kit
bash scripts/venv.sh catalogs/python scripts/tools/catalogs.txt

# PySpark has all of the Hive Metastore but its pool of connections.
hive=$PWD/.tools/catalogs/hive
if ! cmp -s scripts/catalogs/Metastore.java "$hive/installed.java"; then
  echo "Installing the Hive Metastore into .tools/catalogs" >&2
  rm -rf "$hive"
  mvn --batch-mode --quiet org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy \
    -Dartifact=com.jolbox:bonecp:0.8.0.RELEASE -DoutputDirectory="$hive/jars" >&2
  ln -s "$(realpath .tools/spark/lib/python*/site-packages/pyspark/jars)" "$hive/spark-jars"
  javac -proc:none -classpath "$hive/spark-jars/*" -d "$hive/classes" scripts/catalogs/Metastore.java
  cp scripts/catalogs/Metastore.java "$hive/installed.java"
fi

unity=$PWD/.tools/catalogs/unity
if ! cat scripts/catalogs/{unity.xml,Unity*.java} | cmp -s - "$unity/installed"; then
  echo "Installing Unity Catalog into .tools/catalogs" >&2
  rm -rf "$unity"
  mvn --batch-mode --quiet --file scripts/catalogs/unity.xml \
    org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies -DoutputDirectory="$unity/jars" >&2
  javac -proc:none -classpath "$unity/jars/*" -d "$unity/classes" scripts/catalogs/UnityServer.java
  javac -proc:none -classpath ".tools/spark-jars/*:$hive/spark-jars/*" -d "$unity/classes" scripts/catalogs/UnityKernel.java
  cat scripts/catalogs/{unity.xml,Unity*.java} >"$unity/installed"
fi
