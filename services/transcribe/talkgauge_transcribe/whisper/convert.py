"""Converts a Whisper model from the Transformers layout to CTranslate2's, without torch."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from numpy.typing import NDArray
from safetensors.numpy import load_file

from talkgauge_transcribe.whisper.vocabulary import read_tokens

Weights = dict[str, NDArray[Any]]


def convert(source: Path, target: Path) -> None:
    """Write the model, with 8-bit weights, into the existing folder `target`."""
    config = json.loads((source / "config.json").read_bytes())
    generation = json.loads((source / "generation_config.json").read_bytes())
    weights = {
        name.removeprefix("model."): values.astype(np.float32, copy=False)
        for shard in sorted(source.glob("model*.safetensors"))
        for name, values in load_file(shard).items()
    }
    layers, heads = config["decoder_layers"], config["decoder_attention_heads"]
    spec = WhisperSpec(config["encoder_layers"], config["encoder_attention_heads"], layers, heads)
    _fill_encoder(spec.encoder, weights)
    _fill_decoder(spec.decoder, weights)

    settings = config | generation
    spec.config.suppress_ids = settings.get("suppress_tokens") or []
    spec.config.suppress_ids_begin = settings.get("begin_suppress_tokens") or []
    spec.config.lang_ids = sorted(settings.get("lang_to_id", {}).values())
    # Without a list of the heads that follow the audio, Whisper's authors use the upper half.
    upper_half = [(layer, head) for layer in range(layers // 2, layers) for head in range(heads)]
    spec.config.alignment_heads = settings.get("alignment_heads") or upper_half

    tokens = read_tokens(source)
    timestamps = [f"<|{step / 50:.2f}|>" for step in range(config["vocab_size"] - len(tokens))]
    spec.register_vocabulary(tokens + timestamps)
    spec.validate()
    spec.optimize("int8")
    spec.save(str(target))
    shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")


def _fill_encoder(encoder: Any, weights: Weights) -> None:
    for name in ("conv1", "conv2"):
        _fill_linear(getattr(encoder, name), weights, f"encoder.{name}")
    encoder.position_encodings.encodings = weights["encoder.embed_positions.weight"]
    _fill_norm(encoder.layer_norm, weights, "encoder.layer_norm")
    for index, layer in enumerate(encoder.layer):
        _fill_layer(layer, weights, f"encoder.layers.{index}")


def _fill_decoder(decoder: Any, weights: Weights) -> None:
    decoder.embeddings.weight = weights["decoder.embed_tokens.weight"]
    decoder.projection.weight = weights.get("proj_out.weight", decoder.embeddings.weight)
    decoder.position_encodings.encodings = weights["decoder.embed_positions.weight"]
    _fill_norm(decoder.layer_norm, weights, "decoder.layer_norm")
    for index, layer in enumerate(decoder.layer):
        name = f"decoder.layers.{index}"
        _fill_layer(layer, weights, name)
        _fill_attention(layer.attention, weights, f"{name}.encoder_attn", ("q", "kv"))


def _fill_layer(layer: Any, weights: Weights, name: str) -> None:
    _fill_attention(layer.self_attention, weights, f"{name}.self_attn", ("qkv",))
    _fill_norm(layer.ffn.layer_norm, weights, f"{name}.final_layer_norm")
    _fill_linear(layer.ffn.linear_0, weights, f"{name}.fc1")
    _fill_linear(layer.ffn.linear_1, weights, f"{name}.fc2")


def _fill_attention(attention: Any, weights: Weights, name: str, fused: tuple[str, ...]) -> None:
    """`fused` names the projections that CTranslate2 keeps in one matrix."""
    _fill_norm(attention.layer_norm, weights, f"{name}_layer_norm")
    for linear, parts in zip(attention.linear, fused, strict=False):
        _fill_linear(linear, weights, *(f"{name}.{part}_proj" for part in parts))
    _fill_linear(attention.linear[-1], weights, f"{name}.out_proj")


def _fill_linear(linear: Any, weights: Weights, *names: str) -> None:
    matrices = [weights[f"{name}.weight"] for name in names]
    no_bias = np.zeros(len(matrices[0]), np.float32)
    linear.weight = np.concatenate(matrices)
    linear.bias = np.concatenate([weights.get(f"{name}.bias", no_bias) for name in names])


def _fill_norm(norm: Any, weights: Weights, name: str) -> None:
    norm.gamma, norm.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]
