# shellcheck shell=bash
# Installers and wrappers that the tests and the benchmarks share.

CACHE=${SPRAG_CI_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/sprag-ci}
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$CACHE/target}
export SPRAG_TEST_DATA=${SPRAG_TEST_DATA:-$(realpath ../shared)}
export AWS_EC2_METADATA_DISABLED=true DO_NOT_TRACK=1
export PATH=$PATH:/usr/sbin:/sbin
mkdir -p "$CACHE"

# debian PROGRAM PACKAGE
debian() {
  command -v "$1" >/dev/null && return
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$2"
}

# once NAME COMMAND...: runs an installer unless that same command has succeeded before.
once() {
  local stamp=$CACHE/$1.installed
  [[ -f $stamp && $(<"$stamp") == "${*:2}" ]] && return
  "${@:2}"
  echo "${*:2}" >"$stamp"
}

# from_npm NAME PACKAGE...
from_npm() {
  once "$1" npm install --prefix "$CACHE/$1" --ignore-scripts --no-audit --no-fund "${@:2}"
}

python_tools() {
  once venv python3 -m venv "$CACHE/python"
  once python "$CACHE/python/bin/pip" install --quiet --requirement .ci/requirements.txt \
    --log "$CACHE/pip-$(cksum <.ci/requirements.txt | cut -d' ' -f1).log"
  export PATH=$PATH:$CACHE/python/bin
}

# Runs a command in a network of its own, which has loopback and no way out.
offline() {
  debian ip iproute2
  unshare --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
}

for file in .ci/suites/*.sh; do
  # shellcheck source=/dev/null
  source "$file"
done
