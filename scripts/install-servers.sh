#!/usr/bin/env bash
# Installs the servers that the tests run into .tools/servers/bin. What is up to date is left alone.
set -euo pipefail
cd "$(dirname "$0")/.."

PACKAGES=(
  redis-server=8.8.0
  minio-server=2025.01.20.14.49.07
  kubernetes-helm=4.2.0
  kubernetes-server=1.34.3
  etcd=3.4.16
  prometheus=2.34.0
  docker-compose=5.5.1
)
prefix=$PWD/.tools/servers

need() {
  command -v "$1" >/dev/null || { echo "$2" >&2; exit 1; }
}

install_packages() {
  local stamp=$prefix/installed.txt
  if [ -e "$stamp" ] && [ "$(cat "$stamp")" = "${PACKAGES[*]}" ]; then return; fi
  need micromamba "The test servers are installed from conda-forge. Put micromamba on PATH."
  echo "Installing ${PACKAGES[*]} into .tools/servers" >&2
  rm -rf "$prefix"
  micromamba create --yes --quiet --root-prefix "$PWD/.tools/mamba" --prefix "$prefix" \
    --override-channels --channel conda-forge "${PACKAGES[@]}" >&2
  echo "${PACKAGES[*]}" >"$stamp"
}

# conda-forge has no promtool. This unpacks the one file from Debian's package, which needs no root.
install_promtool() {
  if [ -x "$prefix/bin/promtool" ]; then return; fi
  if command -v promtool >/dev/null; then
    ln -sf "$(command -v promtool)" "$prefix/bin/promtool"
    return
  fi
  need apt-get "Put promtool, which comes with Prometheus, on PATH."
  echo "Unpacking promtool into .tools/servers" >&2
  local work=$prefix/debian
  local apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache")
  rm -rf "$work"
  mkdir -p "$work/lists/partial" "$work/cache"
  (
    cd "$work"
    "${apt[@]}" update
    # Newer releases give it a package of its own.
    "${apt[@]}" download promtool 2>/dev/null || "${apt[@]}" download prometheus
    dpkg-deb --fsys-tarfile ./*.deb | tar --extract ./usr/bin/promtool
  ) >&2
  mv "$work/usr/bin/promtool" "$prefix/bin/promtool"
  rm -rf "$work"
}

install_packages
install_promtool
