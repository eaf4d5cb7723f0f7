"""Checks Paddle's version, which pip cannot do for a GPU build that the user installed."""

import logging

from metric_learning.errors import InputError

SUPPORTED = (3, 3)
GPU_BUILD = (
    "paddlepaddle-gpu 3.3 from Paddle's own index, as paddlepaddle.org.cn/install says for your "
    "CUDA version (PyPI's is 2.6)"
)


def check_paddle_version() -> None:
    import paddle  # after prepare_process

    found = tuple(map(int, paddle.__version__.split(".")[:2]))
    if (0, 0) < found < SUPPORTED:  # a build from source calls itself 0.0.0
        raise InputError(
            f"Paddle {paddle.__version__} is installed, and 3.3 is needed.\n"
            f'Install "paddlepaddle==3.3.*", or for a GPU {GPU_BUILD}.'
        )
    if found != SUPPORTED:
        logging.getLogger(__name__).warning(
            "Paddle %s is installed, and only 3.3 is tested. `metric-learning doctor` checks it.",
            paddle.__version__,
        )
