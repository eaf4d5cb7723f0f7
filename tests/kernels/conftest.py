import pytest

from metric_learning.kernels.startup import prepare_process

prepare_process()


@pytest.fixture(scope="session")
def library():
    from metric_learning.kernels.build import MissingToolError
    from metric_learning.kernels.library import load_library

    try:
        return load_library()
    except MissingToolError as error:
        pytest.skip(f"no fused kernels: {error}")
