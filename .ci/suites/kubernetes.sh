# shellcheck shell=bash
# A throw-away cluster with sprag's images in it. No registry is needed: each image is put together
# from this machine's programs.

TEST_CLUSTER=$SPRAG_TEST_DATA/tools/test-cluster
export TEST_CLUSTER_NAME=${TEST_CLUSTER_NAME:-sprag-$$} TEST_CLUSTER_VOLUMES=128

# image NAME PROGRAM...: busybox, git, and these programs in /usr/local/bin.
image() {
  local root=$CACHE/image program
  rm -rf "$root"
  install -d "$root"/{bin,etc,usr/local/bin,usr/lib/git-core,usr/share/git-core/templates/hooks}
  install -d -m 1777 "$root/tmp"
  cp /bin/busybox "$root/bin/"
  for program in $(/bin/busybox --list | grep -vx busybox); do ln -s busybox "$root/bin/$program"; done
  local base=(/usr/bin/git /usr/bin/bash /usr/lib/git-core/git-{remote-http,http-backend})
  cp --dereference --parents "${base[@]}" "$root"
  ln -s ../../bin/git "$root/usr/lib/git-core/git"
  install -m 755 "${@:2}" "$root/usr/local/bin/"
  if [[ -f $root/usr/local/bin/sprag ]]; then strip "$root/usr/local/bin/sprag"; fi
  ldd "${base[@]}" "${@:2}" "$SPRAG" | grep -oP '\s\K/\S+' | sort -u | xargs cp --dereference --parents -t "$root"
  echo 'agent:x:1000:1000::/tmp:/bin/sh' >"$root/etc/passwd"
  chmod -R a+rX "$root"
  "$TEST_CLUSTER" pack "$root" "localhost/$1:test" "$root.tar"
  "$TEST_CLUSTER" import "$root.tar" >/dev/null
  rm -rf "$root" "$root.tar"
}

# cluster_up SPRAG_BINARY
cluster_up() {
  "$TEST_CLUSTER" install
  "$TEST_CLUSTER" up
  trap '"$TEST_CLUSTER" down' EXIT
  SPRAG=$1
  image sprag "$SPRAG"
  image agents "$(type -P opencode)"
}

cluster_down() {
  "$TEST_CLUSTER" down
  trap - EXIT
}

in_cluster() {
  # shellcheck disable=SC2016
  "$TEST_CLUSTER" exec sh -c \
    'SPRAG_TEST_KUBECONFIG=$KUBECONFIG SPRAG_TEST_HOST_IP=$TEST_CLUSTER_HOST_IP exec "$@"' sh "$@"
}

suite_kubernetes() {
  opencode
  cargo test --quiet --package sprag --test e2e --no-run
  cluster_up "$CARGO_TARGET_DIR/debug/sprag"
  ignored kubernetes in_cluster
  cluster_down
}
