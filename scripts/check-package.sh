#!/usr/bin/env bash
# Usage: check-package.sh [tarball | git]...
# Installs the last commit outside the checkout (default: in both ways), and uses it as a new user would.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

START_SECONDS=120

work=$(mktemp -d)
server=
clean_up() {
  if [ -n "$server" ]; then kill "$server" 2>/dev/null || true; wait "$server" || true; fi
  rm -rf "$work"
}
trap clean_up EXIT

# Neither the caller's server nor the `npm run` around this script may reach the installed copy.
for name in $(compgen -e); do
  case $name in LAKEGATE_* | npm_package_* | npm_lifecycle_* | npm_config_local_prefix) unset "$name" ;; esac
done
export npm_config_audit=false npm_config_fund=false npm_config_prefer_offline=true npm_config_loglevel=error

fail() {
  echo "$1" >&2
  exit 1
}

# Packing rebuilds dist/, so it happens in a clone.
make_tarball() {
  git clone --quiet "$root" "$work/clone"
  if [ -d "$root/node_modules" ]; then ln -s "$root/node_modules" "$work/clone/node_modules"; fi
  (cd "$work/clone" && npm pack --pack-destination "$work" >/dev/null)
  rm -rf "$work/clone"
}

start_server() {
  node_modules/.bin/lakegate serve --listen 127.0.0.1:0 --http 127.0.0.1:0 >serve.out 2>serve.err &
  server=$!
  local deadline=$((SECONDS + START_SECONDS))
  until grep -q "console is at" serve.out; do
    kill -0 "$server" && [ "$SECONDS" -lt "$deadline" ] || fail "The server did not start: $(cat serve.err)"
    sleep 0.2
  done
  LAKEGATE_SERVER=$(sed -n 's/.*gRPC on \([0-9.:]*[0-9]\).*/\1/p' serve.out)
  export LAKEGATE_SERVER
}

expect_output() {
  local pattern=$1 output
  shift
  output=$("$@")
  grep -Eq "$pattern" <<<"$output" || fail "\`$*\` printed: $output"
}

use_installed() {
  mkdir "$work/$1"
  cd "$work/$1"
  echo '{ "private": true, "type": "module" }' >package.json
  npm install "$2" >/dev/null
  [ -f node_modules/lakegate/dist/clients/typescript/index.d.ts ] || fail "The package has no types."
  expect_output '^row +40 +0 ' env "TMPDIR=$work" node_modules/.bin/lakegate demo
  start_server
  expect_output '^200 200 200$' node -e '
    const files = ["", "console/main.js", "console/style.css"];
    Promise.all(files.map((file) => fetch(process.argv[1] + file))).then((replies) =>
      console.log(replies.map(({ status }) => status).join(" ")));' "$(sed -n 's/The console is at //p' serve.out)"
  printf 'id;total\n1;19,99\n' >orders.csv
  expect_output '1 row inserted' node_modules/.bin/lakegate create shop.orders --from orders.csv --format iceberg
  expect_output '^1,19\.99$' node_modules/.bin/lakegate scan shop.orders --output csv
  cp "$root/examples/node/orders.js" .
  expect_output "paid" node orders.js
  kill "$server"
  wait "$server" || fail "The server did not stop cleanly: $(cat serve.err)"
  server=
  unset LAKEGATE_SERVER
  echo "The package works when installed from $1."
}

if [ $# -eq 0 ]; then set -- tarball git; fi
for way in "$@"; do
  case $way in
    tarball) make_tarball; use_installed tarball "$work"/lakegate-*.tgz ;;
    git) use_installed git "git+file://$root#$(git -C "$root" rev-parse HEAD)" ;;
    *) echo "Usage: check-package.sh [tarball | git]..." >&2; exit 2 ;;
  esac
done
