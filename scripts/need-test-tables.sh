#!/usr/bin/env bash
# Stops the conformance tests early, and clearly, when their tables are missing.
if [ ! -d "${LAKEGATE_TEST_TABLES:-}" ]; then
  echo "Set LAKEGATE_TEST_TABLES to the folder of public test tables (now: '${LAKEGATE_TEST_TABLES:-}')." >&2
  exit 1
fi
