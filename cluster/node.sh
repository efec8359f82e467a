#!/usr/bin/env bash
# Sets up or starts a cluster node. Usage: node.sh setup | head [RAY OPTIONS] | worker
set -euo pipefail

script_directory=$(dirname "$(readlink -f "$0")")
venv=$script_directory/venv
python_version=3.14.8 # Ray requires the same patch version on all nodes.

install_python() {
  local python=python${python_version%.*}
  if [[ $($python --version 2>&1) == "Python $python_version" ]]; then
    $python -m venv --clear "$venv"
  else
    curl -LsSf https://astral.sh/uv/0.14.1/install.sh |
      UV_UNMANAGED_INSTALL=$script_directory/uv sh
    "$script_directory/uv/uv" venv --clear --seed --python "$python_version" "$venv"
  fi
}

# Installs only the dependencies, because each job uploads latentsweep's code.
install_packages() {
  local requirements=$script_directory/requirements.txt
  "$venv/bin/python" - "$script_directory/pyproject.toml" >"$requirements" <<'PYTHON'
import sys, tomllib
project = tomllib.load(open(sys.argv[1], "rb"))["project"]
print(*project["dependencies"], *project["optional-dependencies"]["node"], sep="\n")
PYTHON
  "$venv/bin/pip" install --quiet --requirement "$requirements" \
    --constraint "$script_directory/constraints.txt"
}

# Runs install_$1, unless its last successful run was for the version or checksum $2.
install_if_changed() {
  if [[ $(cat "$venv/installed_$1" 2>/dev/null) != "$2" ]]; then
    "install_$1"
    echo "$2" >"$venv/installed_$1"
  fi
}

start_ray() {
  export PATH=$venv/bin:$PATH
  export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off MLFLOW_DISABLE_TELEMETRY=true
  # With the local provider, autoscaler v2 never starts a worker and reports no error.
  export RAY_enable_autoscaler_v2=0
  # By default, glibc returns each step's tensor memory to the kernel, which causes page faults.
  export MALLOC_TRIM_THRESHOLD_=$((512 << 20)) MALLOC_MMAP_THRESHOLD_=$((32 << 20))
  ulimit -n 65536 2>/dev/null || ulimit -n "$(ulimit -Hn)"
  ray stop
  ray start "$@"
}

case ${1:-} in
setup)
  install_if_changed python "$python_version"
  checksum=$(cat "$script_directory"/{pyproject.toml,constraints.txt} | sha256sum)
  install_if_changed packages "$checksum"
  # `ray down` and `ray attach` look for ray in an interactive shell.
  path_export='export PATH=~/.latentsweep/venv/bin:$PATH'
  grep -qsxF "$path_export" ~/.bashrc || echo "$path_export" >>~/.bashrc
  ;;
head)
  shift
  "$venv/bin/python" "$script_directory/pin_image.py" ~/ray_bootstrap_config.yaml
  start_ray --head --port=6379 --autoscaling-config="$HOME/ray_bootstrap_config.yaml" "$@"
  ;;
worker)
  start_ray --address="$RAY_HEAD_IP:6379"
  ;;
*)
  sed -n '2s/^# //p' "$0" >&2
  exit 2
  ;;
esac
