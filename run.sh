#!/usr/bin/env bash
# ./run.sh [flags] trains; ./run.sh COMMAND [flags] runs a command; ./run.sh test | lint check
# the project. What each needs is installed into .venv on first use.
set -euo pipefail

root=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
venv=$root/.venv

install() {
    local extras=$1 stamp=$venv/installed-${1//,/-} wanted keep_paddle=0
    wanted="$root $(cksum <"$root/setup.py")"
    [[ -f $stamp && $(<"$stamp") == "$wanted" ]] && return
    (
        # Several copies may start at once, as under a cluster's scheduler.
        if command -v flock >/dev/null; then flock 9; fi
        [[ -f $stamp && $(<"$stamp") == "$wanted" ]] && exit
        echo "Installing into $venv; this takes a few minutes, once."
        [[ -x $venv/bin/pip ]] || "${PYTHON:-python3}" -m venv "$venv"
        if "$venv/bin/python" -m pip show --quiet paddlepaddle-gpu 2>/dev/null; then keep_paddle=1; fi
        KEEP_PADDLE=$keep_paddle "$venv/bin/python" -m pip install --quiet --editable "$root[$extras]"
        echo "$wanted" >"$stamp"
    ) >&2 9<"$root/setup.py"
}

case ${1-} in
test)
    install onnx,serve,postgres,test
    cd "$root"
    exec "$venv/bin/python" -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile "${@:2}"
    ;;
lint)
    install onnx,serve,postgres,lint
    cd "$root"
    "$venv/bin/python" -m ruff check .
    "$venv/bin/python" -m ruff format --check .
    exec "$venv/bin/python" -m mypy
    ;;
"" | -*) set -- train "$@" ;;
esac

install onnx,serve
METRIC_LEARNING_COMMAND=$0 exec "$venv/bin/metric-learning" "$@"
