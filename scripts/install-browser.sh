#!/usr/bin/env bash
# Links a Chromium for the console's tests to .tools/browser/chromium: the one in LAKEGATE_TEST_BROWSER or on PATH, or
# else Debian's, unpacked there with the libraries that this machine lacks. That needs no root.
set -euo pipefail
cd "$(dirname "$0")/.."

folder=$PWD/.tools/browser
mkdir -p "$folder"

for name in "${LAKEGATE_TEST_BROWSER:-}" chromium chromium-browser google-chrome; do
  if found=$(command -v "$name"); then
    ln -sf "$found" "$folder/chromium"
    exit
  fi
done
if [ -x "$folder/chromium" ]; then exit; fi

command -v apt-get >/dev/null || { echo "Put chromium on PATH, or its path in LAKEGATE_TEST_BROWSER." >&2; exit 1; }
echo "Unpacking Debian's Chromium into .tools/browser" >&2
rm -rf "$folder"
mkdir -p "$folder/apt/lists/partial" "$folder/apt/cache/archives/partial"
apt=(apt-get -qq -o "Dir::State::Lists=$folder/apt/lists" -o "Dir::Cache=$folder/apt/cache"
  -o "Dir::Cache::Archives=$folder/apt/cache/archives" -o Debug::NoLocking=true)
"${apt[@]}" update >&2
"${apt[@]}" install --download-only --no-install-recommends chromium-headless-shell fonts-liberation >&2
printf '%s\0' "$folder"/apt/cache/archives/*.deb | xargs -0 -P 2 -I {} dpkg-deb --extract {} "$folder/root"
rm -rf "$folder/apt"

echo "<fontconfig><dir>$folder/root/usr/share/fonts</dir><dir>/usr/share/fonts</dir><cachedir>$folder/fonts</cachedir></fontconfig>" \
  >"$folder/fonts.conf"
libraries=$(printf '%s:' "$folder"/root/{usr/,}lib/*-linux-gnu{,/pulseaudio})
cat >"$folder/chromium" <<SCRIPT
#!/bin/sh
export LD_LIBRARY_PATH="$libraries$folder/root/usr/lib/chromium" FONTCONFIG_FILE="$folder/fonts.conf"
exec "$folder/root/usr/lib/chromium/chromium-headless-shell" "\$@"
SCRIPT
chmod +x "$folder/chromium"
