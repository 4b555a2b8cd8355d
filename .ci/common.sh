# What .ci/run and .ci/extended share. Builds and installs are cached outside the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
cache=${XDG_CACHE_HOME:-$HOME/.cache}/sealrun-ci
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$cache/target}
mkdir -p "$cache"

# What was started is stopped when the script ends.
stops=()
trap 'for stop in "${stops[@]}"; do eval "$stop" || true; done' EXIT

step() { printf '\n== %s (at %s s)\n' "$1" "$SECONDS"; }

# Installs the Python packages that the checks use, and puts them first on the PATH.
python_tools() {
  [ -x "$cache/python/bin/pip" ] || python3 -m venv "$cache/python"
  "$cache/python/bin/pip" -q --disable-pip-version-check install -r .ci/requirements.txt
  export PATH=$cache/python/bin:$PATH
}

# Sets SHARED, if the reference data is there.
reference_data() {
  [ -d ../shared/data ] && export SHARED=$(realpath ../shared)
}

# Installs those of these packages that are missing.
debian() {
  local sudo=()
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  if [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>&1 | sort -u)" != installed ]; then
    "${sudo[@]}" apt-get -qq update
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq install -y ${APT_OPTIONS:-} "$@" >/dev/null
  fi
}

# Installs bubblewrap and Podman, and builds the image of the container tests.
sandboxes() {
  debian bubblewrap podman runc python3 python3-pytest
  .ci/test-image.sh podman
}

# Sets MCP_PYTHON, and MCP_PACKAGES to a copy of the SDK for the system's Python. The copy is outside
# the home folder, which a sandbox's user can't read.
mcp_sdk() {
  export MCP_PYTHON=$cache/python/bin/python MCP_PACKAGES=/var/tmp/sealrun-ci-mcp
  [ -d "$MCP_PACKAGES/mcp" ] ||
    (umask 022 && pip -q --disable-pip-version-check install --target "$MCP_PACKAGES" "$(grep ^mcp== .ci/requirements.txt)")
}

# Sets HARNESS_PYTHON, which has the providers' SDKs, Inspect AI and ControlArena; NODE_PATH, which has the `openai`
# package; and MINI_PACKAGES, a copy of mini-swe-agent that a sandbox's user can read.
harnesses() {
  export HARNESS_PYTHON=$cache/harnesses/bin/python NODE_PATH=$cache/node/node_modules MINI_PACKAGES=/var/tmp/sealrun-ci-mini
  local install=(uv pip install -q --compile-bytecode --python "$HARNESS_PYTHON")
  [ -x "$HARNESS_PYTHON" ] || python3 -m venv "$cache/harnesses"
  "${install[@]}" -r .ci/harnesses.txt
  (umask 022 && "${install[@]}" --link-mode copy --target "$MINI_PACKAGES" mini-swe-agent==2.4.6)
  command -v npm >/dev/null || debian npm
  [ -d "$NODE_PATH/openai" ] || npm install --silent --no-audit --no-fund --prefix "$cache/node" openai@7.79.0
}

# Sets USER_PYTHON, which has what the Python package's users have beside it: Inspect, its tasks, data frames and Jupyter.
python_users() {
  export USER_PYTHON=$cache/python-users/bin/python
  [ -x "$USER_PYTHON" ] || python3 -m venv --without-pip "$cache/python-users"
  uv pip install -q --python "$USER_PYTHON" -r .ci/python-users.txt
}

# Sets HARBOR_PYTHON, which has Harbor's models. Harbor needs a newer Python than Debian's.
harbor() {
  export HARBOR_PYTHON=$cache/harbor/bin/python
  [ -x "$HARBOR_PYTHON" ] || micromamba create -qy -p "$cache/harbor" -c conda-forge --override-channels python=3.12
  uv pip install -q --python "$HARBOR_PYTHON" harbor==0.26.0
}

# Sets LM_EVAL_PYTHON.
lm_eval() {
  export LM_EVAL_PYTHON=$cache/lm-eval/bin/python
  [ -x "$LM_EVAL_PYTHON" ] || python3 -m venv "$cache/lm-eval"
  uv pip install -q --python "$LM_EVAL_PYTHON" lm-eval==0.4.13
}

# Installs Chromium, its driver and the checkers of JavaScript, and puts those first on the PATH.
browser() {
  export NODE_PATH=$cache/node/node_modules PATH=$cache/node/node_modules/.bin:$PATH
  APT_OPTIONS=--no-install-recommends debian chromium fonts-dejavu-core
  command -v npm >/dev/null || debian npm
  [ -d "$NODE_PATH/playwright-core" ] || npm install --silent --no-audit --no-fund --prefix "$cache/node" $(cat .ci/node.txt)
}

# Sets SITE_TOOLS to a folder that has mdBook and a checker of links.
site_tools() {
  SITE_TOOLS=$cache/mdbook/bin
  [ -x "$SITE_TOOLS/lychee" ] ||
    micromamba create -qy -p "$cache/mdbook" -c conda-forge --override-channels mdbook=0.5.2 lychee=0.23.0
}

# Sets WASM_RUST to a folder with a Rust that can build WebAssembly, and installs the C compiler for that.
wasm_tools() {
  WASM_RUST=$cache/wasm/bin
  APT_OPTIONS=--no-install-recommends debian clang llvm
  [ -x "$WASM_RUST/cargo" ] ||
    micromamba create -qy -p "$cache/wasm" -c conda-forge --override-channels rust=1.96.0 rust-std-wasm32-unknown-unknown=1.96.0
}

# Sets TORCH_PYTHON.
transformers() {
  export TORCH_PYTHON=$cache/torch/bin/python
  [ -x "$TORCH_PYTHON" ] ||
    micromamba create -qy -p "$cache/torch" -c conda-forge --override-channels pytorch-cpu transformers safetensors
}

# Starts a cluster of one node on loopback until this script ends, and sets SLURM_CONF.
slurm() {
  local as_root=(env) state
  [ "$(id -u)" = 0 ] || as_root=(sudo env)
  state=$(mktemp -d /var/tmp/sealrun-slurm.XXXX)
  chmod 755 "$state"
  stops+=("${as_root[*]} DIR=$state .ci/slurm.sh stop && ${as_root[*]} rm -rf $state")
  "${as_root[@]}" DIR="$state" .ci/slurm.sh start >/dev/null
  export SLURM_CONF=$state/slurm.conf
}

# Sets LITELLM to the program of a LiteLLM proxy.
litellm() {
  export LITELLM=$cache/litellm/bin/litellm
  [ -x "$cache/litellm/bin/python" ] || python3 -m venv "$cache/litellm"
  uv pip install -q --python "$cache/litellm/bin/python" 'litellm[proxy]==1.108.22'
}

# Sets AGENTS to a folder that has Codex and Claude Code.
coding_agents() {
  export AGENTS=$cache/coding-agents
  debian iproute2
  command -v npm >/dev/null || debian npm
  [ -x "$AGENTS/node_modules/.bin/claude" ] ||
    npm install --silent --no-audit --no-fund --prefix "$AGENTS" @openai/codex@0.177.3 @anthropic-ai/claude-code@2.1.358
}

free_port() {
  python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# serve NAME URL TEXT COMMAND...: runs the command until this script ends, and waits until the URL answers with the text.
serve() {
  local name=$1 url=$2 text=$3 server
  shift 3
  "$@" >"$cache/$name.log" 2>&1 &
  server=$!
  stops+=("kill $server")
  for _ in $(seq 900); do
    kill -0 "$server" 2>/dev/null || break
    [[ $(curl -sf --noproxy '*' "$url") != *"$text"* ]] || return 0
    sleep 1
  done
  cat "$cache/$name.log"
  echo "the server $name did not start" >&2
  return 1
}

# Serves SmolLM2 through llama.cpp, and sets SMOLLM2_URL.
model_server() {
  local port
  port=$(free_port)
  serve llama "http://127.0.0.1:$port/health" ok env DIR="$cache/model" PORT="$port" THREADS=2 .ci/local-model/serve.sh
  export SMOLLM2_URL=http://127.0.0.1:$port/v1
}

# Serves SmolVLM through llama.cpp, and sets SMOLVLM_URL.
vision_server() {
  local port
  port=$(free_port)
  serve vision "http://127.0.0.1:$port/health" ok env DIR="$cache/model" PORT="$port" THREADS=2 .ci/local-model/serve-vision.sh
  export SMOLVLM_URL=http://127.0.0.1:$port/v1
}

# After model_server: serves the same model through Ollama, and sets OLLAMA_URL.
ollama_server() {
  local port
  port=$(free_port)
  serve ollama "http://127.0.0.1:$port/api/tags" smollm2 env DIR="$cache/model" PORT="$port" .ci/local-model/ollama.sh
  export OLLAMA_URL=http://127.0.0.1:$port/v1
}

# After ollama_server and litellm: starts a proxy in front of both servers, and sets LITELLM_URL and LITELLM_MASTER_KEY.
litellm_server() {
  local port
  port=$(free_port)
  LITELLM_MASTER_KEY=sk-$(openssl rand -hex 32)
  export LITELLM_MASTER_KEY
  # The proxy would otherwise fetch its table of prices.
  serve litellm "http://127.0.0.1:$port/health/liveliness" alive env LITELLM_LOCAL_MODEL_COST_MAP=True \
    OLLAMA_ROOT="${OLLAMA_URL%/v1}" "$LITELLM" --config .ci/local-model/litellm.yaml --host 127.0.0.1 --port "$port"
  export LITELLM_URL=http://127.0.0.1:$port/v1
}
