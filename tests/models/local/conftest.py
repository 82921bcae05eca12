import json

import numpy as np
import pytest

from mel_jupyter.models.local import server

WIDTH = 64


def save_tiny_model(folder):
    """SmolLM3's layout with one layer of random weights: it loads at once, and babbles within any grammar."""
    from gguf.vocab import bytes_to_unicode

    folder.mkdir(parents=True)
    vocabulary = [*bytes_to_unicode().values(), "ab"]
    specials = ["<|im_start|>", "<|im_end|>"]
    added = [{"id": len(vocabulary) + n, "content": text, "special": True} for n, text in enumerate(specials)]
    model = {"vocab": {text: n for n, text in enumerate(vocabulary)}, "merges": [["a", "b"]]}
    (folder / "tokenizer.json").write_text(json.dumps({"model": model, "added_tokens": added}))
    config = {
        "model_type": "smollm3",
        "num_hidden_layers": 1,
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-6,
        "rope_theta": 1e4,
        "bos_token_id": added[0]["id"],
        "eos_token_id": added[1]["id"],
    }
    (folder / "config.json").write_text(json.dumps(config))
    shapes = {"embed_tokens": (len(vocabulary) + len(added), WIDTH), "norm": (WIDTH,)}
    shapes |= {f"layers.0.{name}_layernorm": (WIDTH,) for name in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{name}_proj": (WIDTH, WIDTH) for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": (WIDTH, WIDTH) for name in ("gate", "up", "down")}
    header, data, random = {}, b"", np.random.default_rng(0)
    for name, shape in shapes.items():
        bits = (random.normal(0, 0.1, shape).astype(np.float32).view(np.uint32) >> 16).astype("<u2").tobytes()
        offsets = [len(data), len(data) + len(bits)]
        header[f"model.{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
        data += bits
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    return folder


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Empty caches, ours and the hub client's, and no server left afterwards."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    # For platforms whose cache folder does not follow XDG.
    monkeypatch.setenv("HOME", str(tmp_path))
    from mel_jupyter.models.local.catalog import cache_folder

    yield cache_folder()
    server.stop()


@pytest.fixture
def tiny(tmp_path, cache):
    return save_tiny_model(tmp_path / "my models" / "tiny")
