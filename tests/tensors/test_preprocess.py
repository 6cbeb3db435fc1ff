import numpy as np
import pytest
from PIL import Image

from farm.config.preprocess import Preprocess
from farm.errors import CaseFailure
from farm.formats.info import TensorInfo
from farm.tensors.photo import open_photo
from farm.tensors.preprocess import complete, input_tensor

PIXELS = np.arange(4 * 8 * 3, dtype=np.uint8).reshape(4, 8, 3) * 2


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def prepared(path, model=None, **settings):
    return input_tensor(path, complete(Preprocess(**settings), model, {}), model or TensorInfo("")).raw()


def test_the_centre_is_cropped_and_without_resize_it_stretches(photo):
    assert np.array_equal(prepared(photo, size=4, resize=4, dtype="uint8")[0], PIXELS[:, 2:6])
    stretched = prepared(photo, size=4, dtype="uint8", interpolation="nearest")
    assert np.array_equal(stretched[0], PIXELS[:, 1::2])


def test_mean_and_std_follow_the_channel_order_given(photo):
    tensor = prepared(photo, size=[4, 8], order="bgr", layout="nchw", mean=[1, 2, 3], std=[2, 4, 8])
    assert (tensor.shape, tensor.dtype) == ((1, 3, 4, 8), np.float32)
    assert tensor[0, :, 0, 1].tolist() == [(10 - 1) / 2, (8 - 2) / 4, (6 - 3) / 8]


def test_quantisation_comes_from_the_model_rounds_and_saturates(photo):
    model = TensorInfo("x", (1, 4, 8, 3), "int8", scale=1 / 255, zero_point=-128)
    assert np.array_equal(prepared(photo, model, std=255)[0], PIXELS.astype(int) - 128)
    assert np.array_equal(prepared(photo, model)[0], PIXELS.astype(int) - 128)
    assert prepared(photo, model, std=1).max() == 127


def test_a_quantised_model_takes_plain_pixels_when_no_mean_is_given(photo):
    model = TensorInfo("x", (1, 4, 8, 3), "uint8", scale=1 / 128, zero_point=128)
    assert np.array_equal(prepared(photo, model)[0], PIXELS)


def test_saved_tensors_take_the_models_shape_and_type(tmp_path):
    model = TensorInfo("x", (None, 2, 3), "float32")
    values = np.arange(6.0).reshape(2, 3)
    np.save(tmp_path / "x.npy", values)
    (tmp_path / "x.bin").write_bytes(values.astype("<f4").tobytes())
    for name in ("x.npy", "x.bin"):
        assert prepared(tmp_path / name, model).tolist() == [values.tolist()]


def test_an_input_of_the_wrong_size_layout_or_type_is_refused(photo, tmp_path):
    model = TensorInfo("x", (1, 3, 4, 8), "float32")
    (tmp_path / "short.bin").write_bytes(bytes(100))
    with pytest.raises(CaseFailure, match=r"100 bytes.*384 bytes"):
        prepared(tmp_path / "short.bin", model)
    for wrong, cause in [
        ({"size": 5}, "size"),
        ({"layout": "nhwc"}, "layout"),
        ({"dtype": "uint8"}, "dtype"),
    ]:
        with pytest.raises(CaseFailure, match=cause):
            prepared(photo, model, **wrong)


def test_photos_of_every_kind_give_the_same_pixels(tmp_path):
    colour, grey = Image.fromarray(PIXELS), PIXELS[..., 0]
    turned = Image.Exif()
    turned[0x0112] = 6
    colour.convert("RGBA").save(tmp_path / "rgba.png")
    colour.convert("CMYK").save(tmp_path / "cmyk.tif")
    colour.rotate(90, expand=True).save(tmp_path / "turned.png", exif=turned)
    for name in ("rgba.png", "cmyk.tif", "turned.png"):
        assert np.array_equal(open_photo(tmp_path / name), PIXELS), name
    Image.fromarray(grey).save(tmp_path / "grey.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    for name in ("grey.png", "deep.png"):
        assert np.array_equal(open_photo(tmp_path / name), np.dstack([grey] * 3)), name


def test_a_damaged_or_huge_photo_is_refused_by_name(photo, tmp_path):
    photo.write_bytes(photo.read_bytes()[:50])
    with pytest.raises(CaseFailure, match=r"photo\.png: cannot be read"):
        open_photo(photo)
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    with pytest.raises(CaseFailure, match="over the limit"):
        open_photo(tmp_path / "huge.png")
