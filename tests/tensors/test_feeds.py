"""Inputs by name, dynamic dimensions, audio and a user's function."""

import wave
import zipfile

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from farm.config.answers import TaskSettings
from farm.config.inputs import NO_INPUT, Sample
from farm.errors import CaseFailure
from farm.formats.info import TensorInfo
from farm.tensors.arrays import load_arrays
from farm.tensors.feeds import feeds
from farm.tensors.fit import fit_of
from tests.support import write

TEXT = [
    TensorInfo("ids", (None, None), "int64"),
    TensorInfo("serving_default_mask:0", (None, None), "int32", alias="mask"),
]
IMAGE = [TensorInfo("x", (None, 3, None, None), "float32")]


def fed(source, inputs, **settings):
    sample = source if isinstance(source, Sample) else Sample.of(source)
    return feeds(sample, TaskSettings(**settings), inputs, {})


def test_an_npz_feeds_by_name_in_the_models_order_and_types(tmp_path):
    np.savez(tmp_path / "a.npz", mask=[1, 1, 0], ids=np.array([[7, 8, 9]], np.int32))
    ids, mask = fed(tmp_path / "a.npz", TEXT)
    assert (ids.name, ids.dtype, ids.raw().tolist()) == ("ids", "int64", [[7, 8, 9]])
    assert (mask.name, mask.dtype, mask.raw().tolist()) == (TEXT[1].name, "int32", [[1, 1, 0]])
    assert not ids.made_up and not mask.made_up


def test_a_map_of_files_may_mix_a_photo_with_tensors(tmp_path):
    Image.new("RGB", (9, 9), (255, 0, 0)).save(tmp_path / "a.png")
    np.save(tmp_path / "k.npy", 3)
    inputs = [TensorInfo("k", (), "int64"), TensorInfo("x", (1, 2, 2, 3), "uint8"), TensorInfo("h", (2,))]
    sample = Sample("both", {"x": tmp_path / "a.png", "k": tmp_path / "k.npy"})
    k, x, h = fed(sample, inputs)
    assert (k.raw().tolist(), x.raw()[0, 0, 0].tolist(), h.made_up) == (3, [255, 0, 0], True)
    assert [tensor.made_up for tensor in fed(tmp_path / "a.png", inputs)] == [True, False, True]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"idz": [[1]]}, r"a\.npz: the model has no input 'idz'; did you mean 'ids'"),
        ({"ids": [[0.5]]}, r"'ids' of .*a\.npz gives float64, but the model takes int64"),
        ({"ids": np.ones((2, 2, 2), int)}, r"gives \[2, 2, 2\].*takes \[\?, \?\]"),
        ({"ids": [[1, 2]]}, r"mask' has dynamic dimensions.*a\.npz does not give it; feed it by name"),
        ({"ids": np.array([{"a": 1}])}, r"holds Python objects, not numbers; save a dict with numpy\.savez"),
    ],
)
def test_a_wrong_name_type_or_shape_is_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(CaseFailure, match=message):
        fed(tmp_path / "a.npz", TEXT)


def test_an_npz_is_refused_by_its_unpacked_size_and_by_a_header_that_lies(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "liar.npz", "w") as archive, archive.open("x.npy", "w") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (2**40,)}
        )
    with pytest.raises(CaseFailure, match="cut short"):
        load_arrays(tmp_path / "liar.npz")
    np.savez_compressed(tmp_path / "bomb.npz", x=np.zeros(2**21, np.uint8))
    monkeypatch.setattr("farm.tensors.arrays.MAX_TENSOR_BYTES", 2**20)
    with pytest.raises(CaseFailure, match="unpacked: over the limit of 1 MiB"):
        load_arrays(tmp_path / "bomb.npz")


@given(st.integers(0, 300), st.integers(0, 255), st.booleans())
def test_a_damaged_npz_is_read_or_refused(tmp_path_factory, at, value, cut):
    path = tmp_path_factory.mktemp("npz") / "a.npz"
    np.savez_compressed(path, x=np.arange(40))
    data = bytearray(path.read_bytes())
    data[at % len(data)] = value
    path.write_bytes(data[:at] if cut else data)
    try:
        assert next(iter(load_arrays(path).values())).tolist() == list(range(40))
    except CaseFailure as failure:
        assert "a.npz" in str(failure)


def test_open_sides_take_the_size_given_and_are_never_guessed():
    assert fed(NO_INPUT, IMAGE, preprocess={"size": [48, 64]})[0].shape == (1, 3, 48, 64)
    assert fed(NO_INPUT, IMAGE, shapes={"x": "2x3x8x8"})[0].shape == (2, 3, 8, 8)
    assert fed(NO_INPUT, [TensorInfo("x", (None, 4))])[0].shape == (1, 4)
    for inputs in (IMAGE, TEXT, [TensorInfo("samples", (None,))]):
        with pytest.raises(CaseFailure, match="write `shapes: "):
            fed(NO_INPUT, inputs)
    with pytest.raises(CaseFailure, match="--shape x=1x3xNxN"):
        fed(NO_INPUT, IMAGE)
    with pytest.raises(CaseFailure, match="only the dynamic dimensions"):
        fed(NO_INPUT, IMAGE, shapes={"x": [1, 4, 8, 8]})


def test_shapes_closes_only_what_the_file_leaves_open(tmp_path):
    shapes = {"x": [1, 3, 4, 6]}
    Image.new("RGB", (9, 9)).save(tmp_path / "a.png")
    np.save(tmp_path / "a.npy", np.ones((3, 5, 5), np.float32))
    (tmp_path / "a.bin").write_bytes(bytes(3 * 4 * 6 * 4))
    got = [fed(tmp_path / name, IMAGE, shapes=shapes)[0].shape for name in ("a.png", "a.npy", "a.bin")]
    assert got == [(1, 3, 4, 6), (1, 3, 5, 5), (1, 3, 4, 6)]
    with pytest.raises(CaseFailure, match="set its dynamic dimensions"):
        fed(tmp_path / "a.bin", IMAGE)


@pytest.fixture
def wav(tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(np.array([0, 16384, -32768, 32767], "<i2").tobytes())
    return tmp_path / "a.wav"


@pytest.mark.parametrize(
    ("model", "values"),
    [
        (TensorInfo("x", (None, None), "float32"), [0, 0.5, -1, 32767 / 32768]),
        (TensorInfo("x", (1, 4), "int16"), [0, 16384, -32768, 32767]),
        (TensorInfo("x", (1, 4), "uint8"), [128, 192, 0, 255]),
        (TensorInfo("x", (1, 4), "int8", 1 / 100, 5), [5, 55, -95, 105]),
    ],
)
def test_a_wav_is_pcm_at_the_models_type(wav, model, values):
    assert fed(wav, [model])[0].raw().tolist() == [values]


@pytest.mark.parametrize(("kind", "subtype"), [("WAV", "FLOAT"), ("WAVEX", "PCM_24"), ("WAV", "PCM_U8")])
def test_other_kinds_of_wav_give_the_same_sound(tmp_path, kind, subtype):
    soundfile.write(tmp_path / "a.WAV", [[0.25, 0.75], [-0.5, -0.5]], 8000, subtype, format=kind)
    assert fed(tmp_path / "a.WAV", [TensorInfo("x", (None,), "float32")])[0].raw().tolist() == [0.5, -0.5]


def test_sound_that_would_be_fed_as_noise_is_refused(tmp_path):
    soundfile.write(tmp_path / "a.flac", np.zeros(64), 16000)
    with pytest.raises(CaseFailure, match=r"a \.flac file is not decoded"):
        fed(tmp_path / "a.flac", [TensorInfo("x", (1, None), "int8")])
    soundfile.write(tmp_path / "a.wav", [0.0, 16384.0], 16000, "FLOAT")
    with pytest.raises(CaseFailure, match="its samples reach 16384"):
        fed(tmp_path / "a.wav", [TensorInfo("x", (1, None), "int16")])


def test_a_cut_wav_is_refused_and_a_piped_one_is_whole(tmp_path):
    path, model = tmp_path / "a.wav", [TensorInfo("x", (1, None), "float32")]
    soundfile.write(path, np.zeros(4000), 16000)
    whole = path.read_bytes()
    path.write_bytes(whole[:40] + b"\xff" * 4 + whole[44:])
    assert fed(path, model)[0].shape == (1, 4000)
    path.write_bytes(whole[:2044])
    with pytest.raises(CaseFailure, match="cut short, with 2000 of its 8000 bytes"):
        fed(path, model)


def test_a_wav_of_another_rate_or_length_or_a_damaged_one_is_refused(wav):
    with pytest.raises(CaseFailure, match=r"a\.wav: is sampled at 16000 Hz.*8000; resample"):
        fed(wav, [], preprocess={"sample_rate": 8000})
    with pytest.raises(CaseFailure, match=r"takes \[1, 512\].*cut or pad"):
        fed(wav, [TensorInfo("x", (1, 512), "float32")])
    wav.write_bytes(wav.read_bytes()[:20])
    with pytest.raises(CaseFailure, match=r"a\.wav: cannot be read as audio"):
        fed(wav, [])


HOOKS = """
    from beside_the_hook import TWO
    def one(path):
        print("noise")
        return [path.stat().st_size / 100] * TWO
    def both(path):
        return {"ids": [[1]], "mask": [[2]]}
    def nothing(path):
        pass
    def raises(path):
        return 1 / 0
    def exits(path):
        raise SystemExit(3)
"""


@pytest.fixture
def hooks(tmp_path):
    write(tmp_path / "beside_the_hook.py", "TWO = 2")
    return write(tmp_path / "hooks.py", HOOKS)


def test_functions_in_two_folders_each_import_their_own_neighbour(wav, tmp_path):
    code = "import gain\ndef level(path):\n    import offset\n    return [gain.VALUE + offset.VALUE]"
    for folder, value in (("old", 1), ("new", 20)):
        write(tmp_path / folder / "hook.py", code)
        for name in ("gain", "offset"):
            write(tmp_path / folder / f"{name}.py", f"VALUE = {value}")
    functions = [f"{tmp_path}/{folder}/hook.py:level" for folder in ("old", "new", "old")]
    assert [fed(wav, [], preprocess={"function": one})[0].raw().item() for one in functions] == [2, 40, 2]


def test_a_function_gives_an_array_or_a_dict_and_keeps_off_stdout(wav, hooks, capsys):
    (one,) = fed(wav, [TensorInfo("x", (1, 2), "int8", 0.01, 0)], preprocess={"function": f"{hooks}:one"})
    assert one.raw().tolist() == [[52, 52]] and capsys.readouterr() == ("", "noise\n")
    assert [item.raw().item() for item in fed(wav, TEXT, preprocess={"function": f"{hooks}:both"})] == [1, 2]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("raises", r"hooks\.py:10: raises, given .*a\.wav, raised ZeroDivisionError"),
        ("exits", r"hooks\.py:12: .*SystemExit"),
        ("nothing", "returned NoneType for a.wav"),
        ("bot", "no function 'bot'; did you mean 'both'"),
    ],
)
def test_a_function_that_goes_wrong_is_named(wav, hooks, name, message):
    with pytest.raises(CaseFailure, match=message):
        fed(wav, TEXT, preprocess={"function": f"{hooks}:{name}"})


@pytest.mark.parametrize(
    ("letterbox", "rows"),
    [
        (114, [114, 9, 9, 9, 114, 114]),
        ({"pad": 0, "rounding": "down"}, [0, 0, 9, 9, 0, 0]),
        ({"centre": False}, [9, 9, 9, 114, 114, 114]),
    ],
)
def test_a_letterbox_pads_as_told(tmp_path, letterbox, rows):
    Image.new("RGB", (20, 9), (9, 9, 9)).save(tmp_path / "a.png")
    (tensor,) = fed(
        tmp_path / "a.png", [TensorInfo("x", (1, 6, 6, 3), "uint8")], preprocess={"letterbox": letterbox}
    )
    assert tensor.raw()[0, :, 0, 0].tolist() == rows


@given(st.integers(8, 4000), st.integers(8, 4000), st.sampled_from([{}, {"letterbox": 0}, {"resize": 400}]))
def test_the_inputs_centre_maps_back_to_the_photos(width, height, how):
    fit = fit_of((width, height), TaskSettings(preprocess={"size": [320, 384], **how}).preprocess)
    x, y, *_ = fit.to_photo((192, 160, 192, 160))
    assert abs(x - width / 2) <= width / fit.scaled[0] and abs(y - height / 2) <= height / fit.scaled[1]
