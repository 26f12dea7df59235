"""`gguf_projection.py` on good files and on bad ones."""

from contextlib import suppress

import gguf
import gguf_projection
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from gguf_files import random_matrix, read_matrix
from runner import ExampleError


def write(path, endianess=gguf.GGUFEndian.LITTLE):
    """A small model, quantized by `gguf` itself."""
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(path, "llama", endianess=endianess)
    writer.add_token_scores([0.5, 0.25])
    for name, kind, shape in [
        ("blk.0.attn_q.weight", Type.Q4_0, (10, 128)),
        ("other_type", Type.Q5_0, (2, 128)),
        ("narrow", Type.Q8_0, (2, 96)),
        ("experts", Type.Q8_0, (2, 2, 128)),
    ]:
        blocks = gguf.quants.quantize(random.standard_normal(shape, np.float32), kind)
        writer.add_tensor(name, blocks, raw_dtype=kind)
    blocks = random_matrix(Type.Q8_0, 1, 128).blocks
    blocks[0, 1, :2] = 255
    writer.add_tensor("nan", blocks[0].reshape(1, -1), raw_dtype=Type.Q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.fixture
def model(tmp_path):
    return write(tmp_path / "a model.gguf")


def test_with_no_file_it_checks_every_type(session, capsys):
    gguf_projection.run(session)
    out = capsys.readouterr().out
    assert out.count("values match gguf's dequantisation") == 5
    assert all(f": {name}," in out for name in ["Q8_0", "Q4_0", "Q4_K", "Q6_K", "IQ2_XXS"])


def test_a_named_tensor_of_a_file(command, model):
    out = command("gguf_projection", model, "blk.0.attn_q.weight", "--tokens", 3)
    assert "Q4_0, N = 10, K = 128, M = 3" in out
    assert "30 values match" in out


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        ([], "name one of the tensors of .*\nhelp: try 'blk.0.attn_q.weight'"),
        (["blk.0.attn_q"], "has no tensor 'blk.0.attn_q'\nhelp: try 'blk.0.attn_q.weight'$"),
        (["other_type"], "is Q5_0, which has no projection here\nhelp: there is one for Q8_0, "),
        (["narrow"], "has K = 96, but the Q8_0 projection needs a multiple of 128"),
        (["experts"], r"has the shape \[2, 2, 128\]"),
        (["nan"], "is damaged: 'nan' has scales that are not finite"),
    ],
)
def test_a_tensor_that_cannot_be_used_gets_a_message(command, model, tensor, message):
    with pytest.raises(SystemExit, match=message):
        command("gguf_projection", model, *tensor)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "is not a GGUF file"),
        (lambda data: b"<html>" + data, "is not a GGUF file"),
        (lambda data: data[:100], "damaged or cut short"),
        (lambda data: data[:-200], "damaged or cut short"),
        (lambda data: data[:4] + b"\x63" + data[5:], "version 99"),
    ],
)
def test_a_damaged_file_gets_a_message(command, model, damage, message):
    model.write_bytes(damage(model.read_bytes()))
    with pytest.raises(SystemExit, match=message):
        command("gguf_projection", model, "blk.0.attn_q.weight")


def test_a_missing_or_big_endian_file_gets_a_message(command, tmp_path):
    with pytest.raises(SystemExit, match=r"cannot read .*none.gguf: No such file"):
        command("gguf_projection", tmp_path / "none.gguf", "w")
    with pytest.raises(SystemExit, match="big-endian"):
        command("gguf_projection", write(tmp_path / "big.gguf", gguf.GGUFEndian.BIG), "w")


@pytest.mark.filterwarnings("error")
def test_no_damaged_byte_of_the_header_gives_a_traceback_or_a_hang(model):
    data, read = model.read_bytes(), 0
    header_bytes = gguf.GGUFReader(model).data_offset
    for position in range(header_bytes):
        model.write_bytes(data[:position] + b"\xff" + data[position + 1 :])
        with suppress(ExampleError):
            read_matrix(model, "blk.0.attn_q.weight")
            read += 1
    assert 0 < read < header_bytes / 2
