#!/usr/bin/env bash
# ./run.sh [flags] trains; ./run.sh COMMAND [flags] runs a command; ./run.sh test | lint check
# the project. What each needs is installed into .venv on first use.
set -euo pipefail

root=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
venv=$root/.venv

fail() {
    echo "error: $*" >&2
    exit 2
}

# Succeeds if PaddlePaddle has a wheel for this Python, or is installed in it. Else prints why not.
supports_paddle() {
    "$1" -c '
import platform, sys
from importlib.util import find_spec
machine = (platform.system(), platform.machine())
if find_spec("paddle") and sys.prefix == sys.argv[1]:
    sys.exit()
if machine not in [("Linux", "x86_64"), ("Darwin", "arm64")]:
    print("PaddlePaddle 3.3 has no wheel for %s on %s; see docs/install.md." % machine)
    sys.exit(1)
if not (3, 10) <= sys.version_info < (3, 14):
    print("%s is Python %s, but 3.10 to 3.13 is needed." % (sys.executable, platform.python_version()), sys.argv[2])
    sys.exit(1)
' "$venv" "$2" 2>/dev/null
}

make_venv() {
    local python reason first_reason= candidates=(python3 python3.12 python3.11 python3.10 python3.13)
    if [[ -x $venv/bin/python ]]; then
        reason=$(supports_paddle "$venv/bin/python" "Delete $venv, and run this again.") ||
            fail "${reason:-$venv is broken. Delete it, and run this again.}"
        return
    fi
    if [[ -n ${PYTHON-} ]]; then candidates=("$PYTHON"); fi
    for python in "${candidates[@]}"; do
        if reason=$(supports_paddle "$python" "Install one, and name it as in PYTHON=python3.12 $0."); then
            "$python" -m venv "$venv"
            return
        fi
        first_reason=${first_reason:-$reason}
    done
    fail "${first_reason:-${candidates[0]} cannot be run. Install Python 3.10 to 3.13.}"
}

install() {
    local extras=onnx,serve,postgres${1:+,$1} stamp=$venv/installed${1:+-$1} wanted keep_paddle=0
    wanted="$root $(cksum <"$root/setup.py")"
    [[ -f $stamp && $(<"$stamp") == "$wanted" ]] && return
    (
        # Several copies may start at once, as under a cluster's scheduler.
        if command -v flock >/dev/null; then flock 9; fi
        [[ -f $stamp && $(<"$stamp") == "$wanted" ]] && exit
        make_venv
        echo "Installing into $venv; this takes a few minutes, once."
        [[ -x $venv/bin/pip ]] || "$venv/bin/python" -m ensurepip --default-pip >/dev/null # uv leaves it out
        if "$venv/bin/python" -m pip show --quiet paddlepaddle-gpu 2>/dev/null; then keep_paddle=1; fi
        KEEP_PADDLE=$keep_paddle "$venv/bin/python" -m pip install --quiet --editable "$root[$extras]"
        echo "$wanted" >"$stamp"
    ) >&2 9<"$root/setup.py"
}

case ${1-} in
test)
    install test
    cd "$root"
    exec "$venv/bin/python" -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile "${@:2}"
    ;;
lint)
    install lint
    cd "$root"
    "$venv/bin/python" -m ruff check .
    "$venv/bin/python" -m ruff format --check .
    "$venv/bin/lint-imports" --no-cache
    exec "$venv/bin/python" -m mypy
    ;;
"" | -*) set -- train "$@" ;;
esac

install
METRIC_LEARNING_COMMAND=$0 exec "$venv/bin/metric-learning" "$@"
