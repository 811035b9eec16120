apiVersion: v2
name: lakegate
description: A commit coordinator for Delta Lake and Apache Iceberg tables, with row-level conflict detection
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
