"""Prints the versions, devices, operators and precision in use, and checks them.

A convolutional model and a transformer each train for a few steps, on your device and on the CPU
with Paddle's own fp32 operators. The status is 1 if the two differ. Nothing is downloaded.
"""

import logging
from importlib.metadata import distributions

from metric_learning.config.run import RankOptions
from metric_learning.errors import RunError

Arguments = RankOptions


def run(arguments: RankOptions) -> None:
    _warn_of_several_opencvs()  # first, since the clash may break the import below
    from metric_learning.training.doctor import STEPS, Doctor

    doctor = Doctor(arguments)
    for name, value in doctor.facts.items():
        print(f"{name:24}{value}", flush=True)
    print(f"\n{STEPS} training steps, against Paddle's own fp32 operators on the CPU:", flush=True)
    failed = []
    for each in doctor.agreements():
        print(f"{each.model:24}{each.describe()}", flush=True)
        failed += [each.model] * (not each.agrees)
    if failed:
        raise RunError(
            f"{' and '.join(failed)} did not train as on the CPU.\nTry --precision fp32, "
            "--kernels stock, --devices 1 or --use_gpu False, and give train what passes."
        )


def _warn_of_several_opencvs() -> None:
    kinds = ("python", "python-headless", "contrib-python", "contrib-python-headless")
    found = [f"opencv-{kind}" for kind in kinds if any(distributions(name=f"opencv-{kind}"))]
    if len(found) > 1:
        logging.getLogger(__name__).warning(
            "%s overwrite each other's files in `cv2`.\nRun `pip uninstall %s`, and install one of "
            "them again. Any will do.",
            " and ".join(found),
            " ".join(found),
        )
