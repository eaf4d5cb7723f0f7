"""Net configs, the programs built from them, and the executor that runs those."""

from metric_learning.graph.version import check_paddle_version
from metric_learning.kernels.startup import prepare_process

prepare_process()
check_paddle_version()
