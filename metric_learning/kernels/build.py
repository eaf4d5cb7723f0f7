"""Compiles the C++ operators on first use, and keeps the result in the user's cache."""

import hashlib
import logging
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import paddle
from filelock import FileLock

from metric_learning.threads import thread_count

_SOURCES = Path(__file__).parent / "cpp"
_BRIDGE = _SOURCES / "paddle_bridge.cc"
_PADDLE = Path(paddle.__file__).parent
_FLAGS = ("-std=c++17", "-O2", "-march=native", "-fPIC", "-fopenmp", "-fno-math-errno", "-w")
# Paddle has loaded all of these. Its OpenMP serves ours, since a second would fight for the cores.
_LIBRARIES = ("libphi_core.so", "libphi.so", "libcommon.so", "libdnnl.so.3", "libiomp5.so")


class BuildError(Exception):
    """The operators cannot be built or loaded. The message says why."""


class MissingToolError(BuildError):
    """The platform, the compiler or the build of Paddle that they need is absent."""


def built_library() -> Path:
    """The path of the shared library for these sources, this Paddle and this CPU."""
    if sys.platform != "linux" or platform.machine() != "x86_64":
        raise MissingToolError("they need Linux on x86-64")
    flags = [*_FLAGS, *shlex.split(os.environ.get("CXXFLAGS", ""))]
    target = _digest(paddle.__version__, paddle.version.commit, _machine(), *flags)
    folder = _cache_folder() / target
    objects = {
        source: folder / f"{source.stem}-{_digest(*_texts(source))}.o"
        for source in sorted(_SOURCES.glob("*.cc"))
    }
    library = folder / f"kernels-{_digest(*(each.name for each in objects.values()))}.so"
    if _is_whole(library):
        return library
    compiler, includes = _compiler(), _includes()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            if not _is_whole(library):
                logging.getLogger(__name__).info("Building the CPU kernels; this is done once.")
                _build(compiler, [*flags, *includes], objects, library)
    except OSError as error:
        raise BuildError(
            f"they cannot be built in {folder}: {error.strerror}; XDG_CACHE_HOME sets the place"
        ) from error
    return library


def _build(compiler: list[str], flags: list[str], objects: dict[Path, Path], library: Path) -> None:
    log = library.parent / "build.log"

    def compile_source(source: Path, *more_flags: str) -> None:
        _produce(objects[source], [*compiler, *flags, *more_flags, "-c", str(source)], log)

    missing = [source for source, built in objects.items() if not _is_whole(built)]
    with (
        tempfile.TemporaryDirectory(dir=library.parent) as scratch,
        ThreadPoolExecutor(min(thread_count(), 8)) as pool,
    ):
        # The slowest file starts at once; the rest wait for the precompiled header.
        jobs = [pool.submit(compile_source, source) for source in missing if source == _BRIDGE]
        header = shutil.copy(_SOURCES / "system.h", scratch)
        _produce(Path(f"{header}.gch"), [*compiler, *flags, "-x", "c++-header", header], log)
        others = [source for source in missing if source != _BRIDGE]
        jobs += [pool.submit(compile_source, source, "-include", header) for source in others]
        for job in jobs:
            job.result()
    linked = [f"-L{_PADDLE / 'libs'}", *(f"-l:{name}" for name in _LIBRARIES)]
    _produce(library, [*compiler, "-shared", *map(str, objects.values()), *linked], log)


def _produce(output: Path, command: list[str], log: Path) -> None:
    """Runs the compiler so that `output` appears whole or not at all."""
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        unfinished = Path(scratch) / output.name
        done = subprocess.run(
            [*command, "-o", str(unfinished)], capture_output=True, text=True, errors="replace"
        )
        if done.returncode or not unfinished.exists():
            log.write_text(f"{shlex.join(command)}\n{done.stdout}{done.stderr}", encoding="utf-8")
            raise BuildError(f"{command[0]} could not compile them; its output is in {log}")
        with unfinished.open("r+b") as file:
            file.write(hashlib.sha256(file.read()).digest())
        unfinished.replace(output)


def _is_whole(path: Path) -> bool:
    """Loading a truncated library kills the process, so each file ends with its own checksum."""
    try:
        content = path.read_bytes()
    except OSError:
        return False
    return hashlib.sha256(content[:-32]).digest() == content[-32:]


def _compiler() -> list[str]:
    command = shlex.split(os.environ.get("CXX", "")) or ["g++"]
    if shutil.which(command[0]) is None:
        raise MissingToolError(
            f"the C++ compiler {command[0]} was not found; install g++, or set CXX"
        )
    return command


def _includes() -> list[str]:
    absent = [name for name in _LIBRARIES if not (_PADDLE / "libs" / name).exists()]
    if absent:
        raise MissingToolError(
            f"this build of Paddle has no {absent[0]}; install paddlepaddle from PyPI"
        )
    return [f"-I{_PADDLE / 'include'}"]


def _cache_folder() -> Path:
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(root) / "paddle-metric-learning" / "kernels"


def _machine() -> str:
    """What machine code depends on. One home folder may be shared by many kinds of machine."""
    cpu = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    traits = re.findall(r"^(?:vendor_id|cpu family|model|flags)\s*:.*", cpu, re.MULTILINE)
    return "\n".join([*traits, str(os.confstr("CS_GNU_LIBC_VERSION"))])


def _texts(source: Path) -> list[str]:
    """The text of a source and of every header of ours that it reaches."""
    text = source.read_text(encoding="utf-8")
    headers = re.findall(r'^#include "(\w+\.h)"', text, re.MULTILINE)
    return [text, *(each for header in headers for each in _texts(_SOURCES / header))]


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]
