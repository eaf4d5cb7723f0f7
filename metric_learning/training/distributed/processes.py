"""`--devices N`: starts a process for each rank, and sees to it that none is left behind."""

import logging
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Any

import cloudpickle

from metric_learning.errors import InputError, RunError
from metric_learning.messages import messages_shown
from metric_learning.training.distributed import rendezvous
from metric_learning.training.interrupts import Interrupted, Interrupts
from metric_learning.training.planning.devices import gpus_to_use, placement
from metric_learning.training.planning.plan import Plan
from metric_learning.training.result import TrainResult

_POLL_SECONDS = 0.05  # between looks at whether a signal has come
# Not multiprocessing's own start, which would run the caller's script again in every rank.
_START_RANK = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    f"from {__name__} import rank_main; rank_main(int(sys.argv[1]))"
)


def run_ranks(plan: Plan, folder: Path) -> TrainResult:
    job = cloudpickle.dumps((plan, folder))
    on_gpu = gpus_to_use(plan.config) > 0
    with ExitStack() as stack:
        interrupts = stack.enter_context(Interrupts().held_back())
        ports = [_start_rendezvous(stack), *_free_ports(plan.devices)]
        ranks: dict[Any, subprocess.Popen[bytes]] = {}
        for rank in range(plan.devices):
            ours, theirs = Pipe()
            stack.enter_context(ours)
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-c", _START_RANK, str(theirs.fileno()), *sys.path],
                    pass_fds=[theirs.fileno()],
                    env=os.environ | _rank_environment(rank, ports, on_gpu),
                    start_new_session=True,  # Ctrl-C reaches us alone, and we pass it on once
                )
            ranks[ours] = stack.enter_context(process)
            stack.callback(process.kill)
        for connection in ranks:
            with suppress(ConnectionError):  # a rank that is dead already is reported below
                connection.send_bytes(job)
        return _result(ranks, interrupts)


def _start_rendezvous(stack: ExitStack) -> int:
    """Returns its port on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        words = [sys.executable, "-I", rendezvous.__file__, str(listener.fileno())]
        store = subprocess.Popen(
            words, stdin=subprocess.PIPE, pass_fds=[listener.fileno()], start_new_session=True
        )
        stack.enter_context(store)
        return listener.getsockname()[1]


def _result(ranks: dict[Any, subprocess.Popen[bytes]], interrupts: Interrupts) -> TrainResult:
    """Waits until every rank has ended well, or one has not."""
    numbers = {connection: rank for rank, connection in enumerate(ranks)}
    outcomes: dict[Any, Any] = {}
    unsignalled = [*ranks.values()]
    while waiting := ranks.keys() - outcomes.keys():
        while interrupts.received and unsignalled:
            process = unsignalled.pop()
            process.terminate()
            process.send_signal(signal.SIGCONT)  # a stopped rank could not save and exit
        for ready in wait([*waiting], _POLL_SECONDS):
            outcome = outcomes[ready] = _outcome(ready, numbers[ready], ranks[ready], interrupts)
            if isinstance(outcome, Exception):
                raise outcome
    first = outcomes[next(iter(ranks))]
    if isinstance(first, Interrupted):
        raise Interrupted(interrupts.received or first.number)
    return first


def _outcome(
    connection: Any, rank: int, process: subprocess.Popen[bytes], interrupts: Interrupts
) -> Any:
    try:
        return connection.recv()
    except (EOFError, ConnectionError):
        if interrupts.received:  # before the rank had anything to save
            raise Interrupted(interrupts.received) from None
        raise RunError(
            f"rank {rank} died with status {process.wait()}, so all ranks were stopped. "
            "--checkpoint latest goes on from the last checkpoint."
        ) from None


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def _rank_environment(rank: int, ports: list[int], on_gpu: bool) -> dict[str, str]:
    master, *endpoints = (f"127.0.0.1:{port}" for port in ports)
    return {
        "PADDLE_TRAINER_ID": str(rank),
        "PADDLE_TRAINERS_NUM": str(len(endpoints)),
        "PADDLE_LOCAL_SIZE": str(len(endpoints)),
        "PADDLE_CURRENT_ENDPOINT": endpoints[rank],
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
        "PADDLE_MASTER": master,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(ports[0]),
        "POD_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        # A GPU build opens the selected card on import, even for a run on the CPU.
        **({"FLAGS_selected_gpus": str(rank)} if on_gpu else {"CUDA_VISIBLE_DEVICES": ""}),
    }


def rank_main(descriptor: int) -> None:
    """A rank's process. Through a private pipe, the plan comes in and the outcome goes back."""
    parent, rank = Connection(descriptor), placement().rank
    plan, folder = pickle.loads(parent.recv_bytes())
    watcher = threading.Thread(target=_exit_with, args=[parent])
    watcher.start()
    outcome: object
    try:
        from metric_learning.graph.ranks import join_store_as_client
        from metric_learning.training.run import run_rank

        join_store_as_client()
        with messages_shown(logging.ERROR if rank else logging.INFO, always=True):
            outcome = run_rank(plan, None if rank else folder)
    except (InputError, RunError, Interrupted) as error:
        outcome = error
    except BaseException:
        outcome = RunError(f"rank {rank} failed:\n{traceback.format_exc()}")
    parent.send(outcome)
    watcher.join()  # the others would take an earlier exit for a death


def _exit_with(parent: Connection) -> None:
    with suppress(EOFError, ConnectionError):
        parent.recv_bytes()
    os._exit(1)
