"""Names that are not UTF-8, and systems that lack what Linux usually has."""

import os
import subprocess
import sys

import pytest

from metric_learning import Config, InputError, train
from metric_learning.checkpoint.format import read_checkpoint
from tests.runs import COMMAND, finish, start, tiny_flags, tiny_run

LATIN_1 = os.fsdecode(b"caf\xe9")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf_8_are_saved_and_resumed(photos, tmp_path):
    for number, folder in enumerate(sorted(photos.iterdir())):
        folder.rename(photos / f"{LATIN_1} {number}")
    data, saved, mirror = (
        photos.rename(tmp_path / LATIN_1),
        *(tmp_path / f"{LATIN_1} {role}" for role in ("runs", "mirror")),
    )
    first = tiny_run(data, saved, mirror_dir=mirror, tensorboard=True, total_iter_num=1)
    rest = train(Config(checkpoint=first.folder, total_iter_num=2))
    assert len(set(read_checkpoint(mirror / "Conv4" / "2").record.data.classes)) == 7
    again = train(
        Config(
            config=rest.folder / "config.yaml",
            model_save_dir=tmp_path / "again",
            mirror_dir=tmp_path / "other",
        )
    )
    assert read_checkpoint(again.checkpoint).config.data == data


def test_one_process_needs_nothing_that_only_unix_has(patterns, tmp_path, monkeypatch):
    for name in ("signal.pthread_sigmask", "os.symlink", "paddle.distributed.init_parallel_env"):
        monkeypatch.delattr(name)
    assert tiny_run(patterns, tmp_path, total_iter_num=1).best.is_dir()
    monkeypatch.setattr("sys.platform", "darwin")
    with pytest.raises(InputError, match="only on Linux"):
        tiny_run(patterns, tmp_path / "two", devices=2)


def test_readers_need_no_shared_memory(patterns, tmp_path):
    """This /dev/shm is smaller than one batch."""
    mount = 'mount -t tmpfs -o size=16k tmpfs /dev/shm && exec "$@"'
    inside = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    try:
        subprocess.run([*inside, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError) as error:
        pytest.skip(f"needs a mount namespace: {error}")
    words = tiny_flags(patterns, tmp_path, num_workers=2, image_shape="3,32,32", test_iter_step=0)
    assert "Trained for 6" in finish(start(words, [*inside, *COMMAND]))[0]
