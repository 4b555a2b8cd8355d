#!/usr/bin/env bash
# Records the real Codex and Claude Code against mock.py, and replays them, in a network namespace with only loopback.
#
# Usage: trial.sh AUDIT [FLAG OF `audit record`]...
#   AGENTS  the folder of `npm install --prefix` that has both programs
#   KEEP    a new folder for the runs and logs, which are otherwise deleted
set -euo pipefail

here=$(dirname "$(realpath "$0")")
audit=$(realpath "${1:?usage: trial.sh AUDIT [FLAG]...}")
shift
if [[ ${TRIAL_OUTER_NET:-} == "" ]]; then
    TRIAL_OUTER_NET=$(readlink /proc/self/ns/net) exec unshare -rn bash "$0" "$audit" "$@"
fi
flags=("$@")

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

[[ $(readlink /proc/self/ns/net) != "$TRIAL_OUTER_NET" ]] || fail "this is not a new network namespace"
ip link set lo up
[[ $(ip -o link show up | wc -l) == 1 ]] || fail "the namespace has more than loopback"

root=$(realpath "${KEEP:-$(mktemp -d)}")
[[ -z ${KEEP:-} ]] || mkdir "$root"
port=8900
mock=http://127.0.0.1:$port
path=$(realpath "${AGENTS:?name the folder that has the programs}")/node_modules/.bin:$(dirname "$(command -v node)"):/usr/bin:/bin

python3 "$here/mock.py" "$port" "$root/requests.jsonl" &
mock_pid=$!
trap 'kill "$mock_pid"; [[ -n ${KEEP:-} ]] || rm -rf "$root"' EXIT
for _ in {1..100}; do
    (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null && break
    sleep 0.1
done

# A program that the recorder doesn't catch goes to this address, and so never to its default one.
config="openai_base_url = \"$mock/missed\""
settings="{\"env\": {\"ANTHROPIC_BASE_URL\": \"$mock/missed\"}}"

# Runs `audit` with none of the programs' earlier state. Its paths are in the prompts, so they are the same each time.
# Codex makes no helpers for a home below TMPDIR. HTTPS_PROXY brings both programs' telemetry to the mock, which refuses it.
fresh() {
    rm -rf "${root:?}"/{home/.codex,home/.claude,home/.claude.json,work,tmp}
    mkdir -p "$root"/{home/.codex,home/.claude,work,tmp}
    echo "$settings" >"$root/home/.claude/settings.json"
    echo "$config" >"$root/home/.codex/config.toml"
    (cd "$root/work" && timeout 120 env -i HOME="$root/home" TMPDIR="$root/tmp" PATH="$path" \
        HTTPS_PROXY="$mock" NO_PROXY=127.0.0.1 "$@" </dev/null)
}

calls() {
    grep -c '^{"method": "POST"' "$root/requests.jsonl" || true
}

# trial NAME PROGRAM...
trial() {
    local name=$1 run=$root/$1
    shift
    : >"$root/requests.jsonl"
    fresh OPENAI_BASE_URL="$mock/v1" OPENAI_API_KEY=fake-openai-key-for-the-mock \
        ANTHROPIC_BASE_URL="$mock" ANTHROPIC_API_KEY=fake-anthropic-key-for-the-mock \
        "$audit" record --out "$run" "${flags[@]}" -- "$@" >"$run.out" || fail "$name: record"
    grep -q 'The command printed sealed-42' "$run.out" || fail "$name: the shell command didn't run"
    ! grep -q '"path": "/missed' "$root/requests.jsonl" || fail "$name: a call went past the recorder"
    [[ $(calls) == 2 ]] || fail "$name: the mock got $(calls) calls, not 2"
    [[ $(<"$root/home/.codex/config.toml") == "$config" ]] || fail "$name: the user's config was changed"
    fresh "$audit" verify "$run" || fail "$name: verify"
    fresh "$audit" replay "$run" --same-output -- "$@" || fail "$name: replay"
    [[ $(calls) == 2 ]] || fail "$name: the replay went live"
    echo "ok: $name"
}

trial codex codex exec --skip-git-repo-check 'Print the number.'
trial codex-in-script sh -c 'codex exec --skip-git-repo-check "Print the number."'
trial claude claude -p 'Print the number.' --allowedTools Bash
