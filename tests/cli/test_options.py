import subprocess
import sys

import pytest

from metric_learning import Config, InputError
from metric_learning.cli.flags import parse_flags
from metric_learning.cli.main import COMMANDS, main
from metric_learning.config.files import RECIPES, read_options
from metric_learning.training.planning.checks import check_options
from metric_learning.training.planning.layers import Layer
from metric_learning.training.planning.resolving import (
    config_of,
    defaults_for,
    for_new_run,
    for_resume,
    user_options,
)


def flags(line):
    return parse_flags(line.split(), "train", "", Config)


def folded(line, start=None, chosen=None):
    given = user_options(flags(line))
    return for_new_run(given, defaults_for(given, "data" in given, start), chosen)


def resolved(line, **more):
    return config_of(folded(line, **more))


def check(line):
    check_options(user_options(flags(line)), folded(line), resolved(line))


def test_spellings_of_flags():
    config = flags("--loss-name=TRIPLET --model resnet18 --freeze_bn --flip fALSE --lr_steps 3,9")
    assert (config.loss_name, config.model, config.lr_steps) == ("triplet", "ResNet18", (3, 9))
    assert (config.freeze_bn, config.flip) == (True, False)


def test_a_list_of_records_can_be_a_flag():
    config = parse_flags(["--stages", "[{after: 5, lr: 1e-3}]"], "train", "", Config)
    assert (config.stages[0].after, config.stages[0].lr) == (5, 0.001)


def test_flags_beat_the_file_and_the_file_beats_the_recipe(tmp_path):
    (tmp_path / "c.yaml").write_text("config: digits\nlr: 1e-4\nseed: 010\nepochs: 2\n")
    config = resolved(f"--config {tmp_path / 'c.yaml'} --total_iter_num 7")
    assert (config.lr, config.seed, config.image_shape) == (0.0001, 10, (1, 16, 48))
    assert (config.total_iter_num, config.epochs) == (7, None)


def test_each_value_remembers_its_layer(tmp_path, caplog):
    path = tmp_path / "c.yaml"
    path.write_text("config: quick\nseed: 1\nlr: 0.5\narc_scale: 3\n")
    line = f"--config {path} --data d --lr 0.1 --loss_name eml"
    sources = folded(line).sources
    assert [sources[name] for name in ("lr", "seed", "embedding_length", "model", "optimizer")] == [
        *("the flags", str(path), "eml's defaults", "the recipe quick", "DINOv2-small's defaults")
    ]
    check(line)
    assert caplog.messages == [
        f"--arc_scale has no effect without a loss that reads it (from {path})."
    ]


def test_a_further_layer_lies_between_the_recipe_and_the_user():
    chosen = Layer("a choice", {"epochs": 0.5, "flip": False})
    options = folded("--data d --flip", chosen=chosen)
    assert (options["epochs"], options["flip"]) == (0.5, True)
    assert options.sources["epochs"] == "a choice"


@pytest.mark.parametrize("loss", ["eml", "quadruplet", "smooth_l1", "arcmargin", "supcon"])
@pytest.mark.parametrize("line", ["--model ResNet18", "--model Conv4", "--config glyphs"])
def test_a_list_of_one_loss_has_the_defaults_of_its_name(loss, line):
    named, listed = (
        resolved(f"--data d {line} {f}") for f in (f"--loss_name {loss}", f"--losses [{loss}]")
    )
    assert listed.terms() == named.terms()
    assert (listed.lr, listed.train_batch_size) == (named.lr, named.train_batch_size)


def test_each_loss_of_a_list_has_its_own_defaults_also_on_a_resume():
    line = "--data d --model ResNet18 --losses [eml,npairs]"
    config = resolved(line)
    assert [entry.embedding_length for entry in config.losses] == [3, 4]
    assert config_of(for_resume(user_options(flags(line)), config)) == config
    assert [e.embedding_length for e in resolved(f"{line} --embedding_length 1").losses] == [1, 1]


@pytest.mark.parametrize("model", ["ResNet50", "DINOv2-small", "Conv4", "Custom"])
@pytest.mark.parametrize(
    "more", ["", "--data d", "--data d --loss_name quadruplet", "--data d --pretrained_model none"]
)
def test_lr_changes_the_rate_and_nothing_else(model, more):
    usual = resolved(f"--model {model} {more}")
    assert resolved(f"--model {model} {more} --lr 0.123") == usual.model_copy(update={"lr": 0.123})
    assert usual.optimizer == ("momentum" if model == "ResNet50" else "adamw")


def test_each_optimizer_has_its_own_default_rate():
    line = "--data d --model ResNet18"
    adamw, momentum = (resolved(f"{line} --optimizer {name}") for name in ("adamw", "momentum"))
    assert (adamw.lr, adamw.clip_norm) == (1e-4, 0)
    assert momentum == resolved(line) and momentum.lr >= 100 * adamw.lr and momentum.clip_norm


def test_no_flag_that_is_given_twice_is_dropped_in_silence(caplog):
    assert flags("--lr 1 --lr 2 --flip --flip False --seed 1 --seed 1").lr == 2
    assert [message.split()[0] for message in caplog.messages] == ["--lr", "--flip"]
    with pytest.raises(InputError, match="--data is given twice"):
        flags("--data a --data b")


def test_the_most_used_options_come_first_in_the_help(capsys):
    with pytest.raises(SystemExit):
        main(["train", "--help"])
    first = capsys.readouterr().out.partition("Most used:")[2].partition("\n\n")[0]
    assert first.count("\n  --") == 12 and first.lstrip().startswith("--data")


def test_the_paddlecv_recipe_is_its_way_of_training():
    config = resolved(
        "--config paddlecv --data d --model=ResNet50 --train_batch_size=256 --lr=0.01 "
        "--total_iter_num=30000 --use_gpu=False --pretrained_model=w --loss_name=arcmargin "
        "--arc_scale=80.0 --arc_margin=0.15 --arc_easy_margin=False --with_mem_opt=True"
    )
    assert (config.optimizer, config.momentum, config.weight_decay) == ("momentum", 0.9, 1e-4)
    assert (config.lr_strategy, config.classifier_lr_scale) == ("piecewise_decay", 1)
    assert (config.whitening, config.classifier_from_means) == (0, False)
    assert (config.freeze_bn, config.clip_norm, config.warmup_iter_num) == (False, 0, 0)


@pytest.mark.parametrize(
    ("line", "is_scaled"),
    [
        ("--model ResNet18", True),
        ("--config quick", True),
        ("--model ResNet18 --embedding_length 0", False),
        ("--model ResNet18 --pretrained_model none", False),
        ("--config paddlecv", False),
        ("--config sop_eml", False),
    ],
)
def test_a_losss_tuning_defaults_are_for_pretrained_models_outside_paddlecv(line, is_scaled):
    assert bool(resolved(f"--data d --loss_name eml {line}").embedding_length) == is_scaled


@pytest.mark.parametrize("line", ["--model ResNet18", "--model Conv4", "--config glyphs"])
def test_smooth_l1_takes_short_vectors_from_any_start_unless_told_otherwise(line):
    line = f"--data d --loss_name smooth_l1 {line}"
    assert resolved(line).embedding_length == 0.05
    assert resolved(f"{line} --embedding_length 0").embedding_length == 0


@pytest.mark.parametrize("whitening", [0, 0.7])
def test_a_model_tuned_from_a_checkpoint_is_whitened_as_that_was(whitening):
    start = resolved(f"--data d --model ResNet18 --whitening {whitening}")
    line = "--data d --model ResNet18 --pretrained_model run"
    assert resolved(line, start=start).whitening == whitening


@pytest.mark.parametrize("path", sorted(RECIPES.glob("*.yaml")), ids=lambda path: path.stem)
@pytest.mark.parametrize(
    "change", ["", "--model ResNet18", "--model DINOv2-large", "--loss_name eml"]
)
def test_every_recipe_resolves_with_another_model_or_loss(path, change):
    config = resolved(f"--data d --config {path.stem} {change}")
    assert config.loss_name == (
        "eml" if "eml" in change else read_options(path).get("loss_name", "arcmargin")
    )


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbflr: 1e-4\r\n\r\nimage_shape: 3,32,32\r\nflip: no\r\n",
        b"# mine\n---\nLR: '0.0001'\nimage-shape: [3, 32, 32]\nflip: FALSE\ncheckpoint:\n",
        "lr: 0.0001\nimage_shape: (3, 32, 32)\nflip: false\n".encode("utf-16"),
    ],
)
def test_yaml_as_people_type_it(text, tmp_path):
    (tmp_path / "c.yaml").write_bytes(text)
    expected = {"lr": 0.0001, "image_shape": (3, 32, 32), "flip": False}
    assert read_options(tmp_path / "c.yaml") == expected


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("total_iter_nun: 3", "Did you mean total_iter_num"),
        ("lr: 1\nlr: 2", "line 2: lr appears twice"),
        ("loss_name:", "loss_name: a value is missing"),
        ("seed: null", "seed: a value is missing"),
        ("stages: [{after: }]", "after: a value is missing"),
        ("lr: [", "line 1"),
        ("- lr", "holds no options"),
        ("", "holds no options"),
        ("lr: !!python/object/apply:os.getpid []", "valid number"),
        ("format_version: 2", "Upgrade"),
        pytest.param("lr: " + "[" * 5000, "nested", id="deep"),
        pytest.param(BOMB, "more than", id="aliases"),
        pytest.param("#" * 300_000, "KiB", id="large"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(text, cause, tmp_path):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=f"c.yaml.*{cause}"):
        read_options(tmp_path / "c.yaml")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "Did you mean train"),
        ("train --loss_nam eml", "Did you mean --loss_name"),
        ("train --loss_name arcmargn", "Did you mean arcmargin"),
        ("train --lr fast", "--lr 'fast'"),
        ("train --lr nan", "finite"),
        ("train --lr", "--lr"),
        ("train --image_shape 224,224", "C,H,W"),
        ("train --block_channels 32,64", "four numbers"),
        ("train --block_convs 1,1,0,1", "--block_convs"),
        ("train --config fotos", "Did you mean photos"),
        ("train --epochs 1 --total_iter_num 5", "Give one"),
        ("train --frozen_stages 9", "has 4 stages"),
        ("train --class_dim 5", "too small"),
        ("train --data nowhere", "nowhere"),
        ("train --checkpoint nowhere", "nowhere"),
        ("train --reset_counter", "--checkpoint"),
        ("train --loss_name npairs --samples_each_class 4", "exactly 2"),
        ("train --loss_name triplet --train_batch_size 7", "multiple"),
        ("train --patience 2 --test_iter_step 0", "--test_iter_step"),
    ],
)
def test_bad_input_gets_status_2_and_one_message(line, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(line.split()) == 2
    out, err = capsys.readouterr()
    assert message in err and err.count("error: ") == 1 and not out
    assert not list(tmp_path.iterdir())


def test_python_callers_get_the_same_errors():
    with pytest.raises(InputError, match="Did you mean total_iter_num"):
        Config(total_iter_nun=3)


def test_an_option_without_effect_is_named(caplog):
    line = "--loss_name softmax --arc_scale 3 --momentum 0.5 --weight_decay 0.1"
    check(line)
    assert sorted(message.split()[0] for message in caplog.messages) == [
        "--arc_scale",
        "--momentum",
    ]


def test_conv4s_blocks_are_named_with_another_model_only_if_the_user_gave_them(caplog):
    saved = resolved("--config glyphs --model ResNet18")
    repeated = Layer("config.yaml", dict(saved))
    check_options(repeated, repeated, saved)  # as when its config.yaml is repeated
    assert "--block" not in caplog.text
    line = "--model ResNet18 --block_convs 2,2,2,2"
    check(line)
    assert "--block_convs has no effect" in caplog.text


def test_classes_by_size_is_named_only_where_batches_are_not_made_by_class(caplog):
    check("--classes_by_size --loss_name supcon")
    check("--classes_by_size --loss_name softmax --samples_each_class 2")
    assert "no effect" not in caplog.text
    check("--classes_by_size --loss_name softmax")
    assert "--classes_by_size has no effect" in caplog.text


@pytest.mark.parametrize("command", COMMANDS)
def test_help_imports_nothing_slow(command):
    words = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "metric_learning",
        *command.split(),
        "--help",
    ]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "pydantic" in imported and not imported & {"paddle", "numpy", "sklearn"}
    assert f"metric-learning {command}" in done.stdout
