"""Turns SmolLM3's safetensors into an 8-bit GGUF file, one tensor at a time and without torch."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Storage
from gguf import TokenType

from mel_jupyter.errors import MelError

_TEMPLATE = Path(__file__).with_name("smollm3.jinja")


def check_convertible(config_file: Path, place: str) -> dict[str, Any]:
    config: dict[str, Any] = json.loads(config_file.read_bytes())
    if config.get("model_type") != "smollm3" or config.get("rope_scaling"):
        raise MelError(f"{place} has no .gguf file, and only SmolLM3 is converted here. Name a GGUF build of it.")
    return config


def convert(
    config: dict[str, Any], tokenizer: Path, shards: Sequence[Path], target: Path, on_share: Callable[[float], None]
) -> None:
    writer = gguf.GGUFWriter(target, "smollm3")
    _describe_network(writer, config)
    _describe_tokenizer(writer, json.loads(tokenizer.read_bytes()), config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.SMOLLM3, config["num_hidden_layers"])
    tensors = {
        str(names.get_name(name, try_suffixes=[".weight"])): bits for shard in shards for name, bits in _read(shard)
    }
    for name, bits in tensors.items():
        storage = _storage(bits)
        size = math.prod(gguf.quant_shape_to_byte_shape(bits.shape, storage))
        writer.add_tensor_info(name, bits.shape, np.dtype(np.float32), size, storage)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    rotary_heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    for done, (name, bits) in enumerate(tensors.items()):
        if done % 4 == 0:
            on_share(done / len(tensors))
        # A bfloat16 is the upper half of a float32.
        values = np.left_shift(bits, 16, dtype=np.uint32).view(np.float32)
        if heads := rotary_heads.get(name.split(".")[-2]):
            # transformers keeps each head's rotary pairs in two halves; llama.cpp wants them side by side.
            values = values[np.arange(len(values)).reshape(heads, 2, -1).transpose(0, 2, 1).ravel()]
        writer.write_tensor_data(gguf.quantize(values, _storage(bits)))
    writer.close()


def _storage(bits: np.ndarray) -> Storage:
    """The only 4-bit forms that the gguf library can write are crude, and a model this small feels it."""
    return Storage.F32 if bits.ndim == 1 else Storage.Q8_0


def _read(shard: Path) -> Iterator[tuple[str, np.ndarray]]:
    """The safetensors library cannot give bfloat16 to NumPy, so this maps the raw bits."""
    with shard.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            raise MelError(f"{shard.name} holds {entry['dtype']}, and only BF16 is converted. Name a GGUF build.")
        yield name, np.asarray(np.memmap(shard, "<u2", "r", start + entry["data_offsets"][0], tuple(entry["shape"])))


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])


def _describe_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict[str, Any], config: dict[str, Any]) -> None:
    entries = [(number, text, TokenType.NORMAL) for text, number in tokenizer["model"]["vocab"].items()]
    for added in tokenizer["added_tokens"]:
        control = added["special"] or added["content"].startswith("<|")
        entries.append((added["id"], added["content"], TokenType.CONTROL if control else TokenType.USER_DEFINED))
    _, texts, kinds = zip(*sorted(entries), strict=True)
    writer.add_tokenizer_model("gpt2")
    # llama.cpp's name for Llama 3's way of splitting words, without its start token.
    writer.add_tokenizer_pre("smaug-bpe")
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(_TEMPLATE.read_text("utf-8"))
