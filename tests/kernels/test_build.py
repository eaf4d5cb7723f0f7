"""The build and its cache, on tiny sources and the real compiler; and the choice of operators."""

import ctypes
import logging
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from metric_learning.errors import InputError
from metric_learning.kernels import build, choice
from metric_learning.kernels.library import Library


@pytest.fixture
def sources(library, tmp_path, monkeypatch):
    folder = tmp_path / "cpp"
    folder.mkdir()
    (folder / "system.h").write_text("")
    (folder / "inner.h").write_text("constexpr int value = 1;")
    (folder / "outer.h").write_text('#include "inner.h"')
    (folder / "a.cc").write_text('#include "outer.h"\nextern "C" int answer() { return value; }')
    (folder / "b.cc").write_text("int other;")
    monkeypatch.setattr(build, "_SOURCES", folder)
    monkeypatch.setattr(build, "_LIBRARIES", ())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    monkeypatch.setattr(choice, "load_library", Library)
    choice._library_or_warning.cache_clear()
    yield folder
    choice._library_or_warning.cache_clear()


@pytest.fixture
def notices(caplog, monkeypatch):
    logger = logging.getLogger("metric_learning")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    caplog.set_level(logging.INFO, "metric_learning")
    return caplog


def answer():
    return ctypes.CDLL(str(build.built_library())).answer()


def test_many_at_once_build_it_once(sources, notices):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: answer(), range(4))) == [1] * 4
    assert notices.messages == ["Building the CPU kernels; this is done once."]


def test_what_is_cached_needs_no_compiler(sources, monkeypatch):
    first = build.built_library()
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert build.built_library() == first


def test_a_changed_header_is_compiled_again(sources):
    assert answer() == 1
    (sources / "inner.h").write_text("constexpr int value = 2;")
    assert answer() == 2


@pytest.mark.parametrize("kept", [0, 0.5, 1])
def test_truncated_or_zeroed_files_in_the_cache_are_built_again(sources, kept):
    library = build.built_library()
    for path in (library, *library.parent.glob("*.o")):
        content = path.read_bytes()
        path.write_bytes((content[:100] + bytes(500) + content[600:])[: int(kept * len(content))])
    assert answer() == 1


def test_another_paddle_or_cpu_gets_a_build_of_its_own(sources, monkeypatch):
    folders = {build.built_library().parent}
    monkeypatch.setattr(build.paddle, "__version__", "3.3.99")
    folders.add(build.built_library().parent)
    monkeypatch.setattr(build, "_machine", lambda: "another")
    folders.add(build.built_library().parent)
    assert len(folders) == 3


def test_a_failed_build_names_its_log_and_leaves_no_library(sources, tmp_path):
    (sources / "b.cc").write_text("#error on purpose")
    with pytest.raises(build.BuildError, match="could not compile") as failure:
        build.built_library()
    [log] = tmp_path.rglob("build.log")
    assert str(log) in str(failure.value) and "on purpose" in log.read_text()
    assert not list(tmp_path.rglob("*.so"))


def test_a_cache_that_cannot_be_written_says_how_to_move_it(sources, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(sources / "a.cc"))
    with pytest.raises(build.BuildError, match="XDG_CACHE_HOME"):
        build.built_library()


def test_another_platform_is_named(sources, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(InputError, match="Linux on x86-64"):
        choice.choose_operators("fused")


def test_without_a_compiler_auto_warns_once_and_fused_fails(sources, monkeypatch, notices):
    monkeypatch.setenv("CXX", "no-such-compiler")
    for _ in range(2):
        operators = choice.choose_operators("auto", "auto")
        assert (operators.name, operators.precision) == ("stock", "fp32")
    [warning] = notices.messages
    assert "no-such-compiler" in warning and "slower" in warning
    for options in (("fused", "auto"), ("auto", "bf16")):
        with pytest.raises(InputError, match="no-such-compiler"):
            choice.choose_operators(*options)


@pytest.mark.parametrize(("has_bf16", "precision"), [(True, "bf16"), (False, "fp32")])
def test_auto_takes_bf16_only_where_the_cpu_has_it(library, monkeypatch, has_bf16, precision):
    monkeypatch.setattr(library, "has_bf16", has_bf16)
    assert choice.choose_operators().precision == precision


def test_options_that_cannot_be_met_are_refused():
    with pytest.raises(InputError, match="fused kernels"):
        choice.choose_operators("stock", "bf16")
