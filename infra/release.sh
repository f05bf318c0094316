#!/usr/bin/env bash
# Builds and checks what a release has.
#
#   infra/release.sh cli [DIR]        DIR/sprag-VERSION-TARGET.tar.gz, for this machine
#   infra/release.sh functions ARCH [DIR]
#                                     DIR/sprag-functions-VERSION-ARCH.tar.gz; ARCH is arm64 or x86_64
#   infra/release.sh install          checks `cargo install` of the last commit
#
# DIR is target/dist unless given. Each `sprag` is tried in a scratch home, outside the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."

version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# try FOLDER: runs the demo, and `task` with a scripted agent, with the sprag in that folder.
try() (
  mkdir -p "$scratch/home/app"
  cd "$scratch/home"
  alone() { env -i HOME="$scratch/home" PATH="$1:$PATH" "${@:2}"; }
  git init --quiet --initial-branch main app
  git -C app -c user.name=Test -c user.email=test@localhost commit --quiet --allow-empty --message First
  alone "$1" sprag demo --yes
  # macOS cannot confine agents, and this one is the line below.
  local flags=(--detach)
  [[ $(uname) == Darwin ]] && flags+=(--unconfined)
  local agent='echo done > work.txt; git add .; git commit -qm Work; sprag pick finish -d summary=Done' run
  run=$(alone "$1" sprag run task "${flags[@]}" -p repos=app -p model=none -i prompt=Work. \
    -p "runner={\"command\": [\"sh\", \"-ec\", \"$agent\"]}")
  for _ in {1..120}; do
    alone "$1" sprag answer "$run" approve 2>/dev/null && break
    sleep 0.5
  done
  for _ in {1..120}; do
    [[ $(git -C app log --branches --format=%s) == *Work* ]] && exit 0
    sleep 0.5
  done
  alone "$1" sprag status "$run" >&2
  echo "task did not push its commit" >&2
  exit 1
)

# pack NAME DIR: archives $scratch/NAME, with its checksum beside it.
pack() {
  mkdir -p "$2"
  cp LICENSE "$scratch/$1"
  tar -czf "$2/$1.tar.gz" -C "$scratch" "$1"
  (cd "$2" && shasum -a 256 "$1.tar.gz" >"$1.tar.gz.sha256")
  echo "$2/$1.tar.gz"
}

case ${1:-} in
  cli)
    name=sprag-$version-$(rustc --print host-tuple) out=${2:-target/dist}
    cargo build --release --locked --package sprag
    mkdir "$scratch/$name" "$scratch/unpacked"
    cp -R "${CARGO_TARGET_DIR:-target}/release/sprag" docs "$scratch/$name"
    archive=$(pack "$name" "$out")
    tar -xzf "$archive" -C "$scratch/unpacked"
    try "$scratch/unpacked/$name"
    echo "$archive"
    ;;
  functions)
    architecture=${2:?arm64 or x86_64} bins=()
    name=sprag-functions-$version-$architecture
    for folder in functions/*; do bins+=(--bin "${folder#*/}"); done
    cargo lambda build --release --locked --output-format zip \
      "--${architecture/_/-}" --lambda-dir "$scratch/$name" "${bins[@]}"
    pack "$name" "${3:-target/dist}"
    ;;
  install)
    cargo install --locked --git "file://$PWD" --rev "$(git rev-parse HEAD)" --root "$scratch/installed" sprag
    try "$scratch/installed/bin"
    ;;
  *)
    sed -n '2,9s/^# \{0,1\}//p' infra/release.sh >&2
    exit 2
    ;;
esac
