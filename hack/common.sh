# shellcheck shell=bash
# What the scripts of this folder share. They all work from the top of the repository.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Never the user's own kubeconfig, so never the user's current context.
export KUBECONFIG=$PWD/target/kubeconfig PATH=$PWD/target/bin:$PATH
VERSION=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
export VERSION

has() { command -v "$1" >/dev/null; }
say() { echo "==> $*" >&2; }
die() {
  echo "error: $*" >&2
  exit 1
}

has_docker() { has docker && docker info >/dev/null 2>&1; }
can_run_native() { [ "$(id -u)" = 0 ] && [ -d /sys/fs/cgroup/memory ] && has apt-get && has micromamba; }

# Which cluster this machine can run: kind, minikube, native (hack/cluster) or none. PROVIDER overrides it.
provider() {
  if [ -n "${PROVIDER:-}" ]; then
    echo "$PROVIDER"
  elif has_docker; then
    if has minikube && ! has kind; then echo minikube; else echo kind; fi
  elif can_run_native; then
    echo native
  else
    echo none
  fi
}

export NO_CLUSTER="this machine can run no cluster: that takes Docker, or else root, cgroup v1, apt and micromamba"
