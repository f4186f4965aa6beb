"""Serve a small real model on loopback, for the smoke tests: `python tests/smoke/serve.py FOLDER`.

It needs the `smoke` extra, and llama.cpp's `llama-server` on the PATH. The first run downloads the model (269 MB
to 3.4 GB; only the largest can call tools) and writes it to FOLDER as GGUF. Ctrl-C stops the server.
"""

import argparse
import json
import os
import shutil
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

NAME, SIZES = "smol", ("135M", "360M", "1.7B")
Q8 = gguf.GGMLQuantizationType.Q8_0


def fetch(size, name):
    return Path(hf_hub_download(f"HuggingFaceTB/SmolLM2-{size}-Instruct", name))


def tensors(path):
    """Each tensor of a safetensors file in bfloat16, as float32."""
    content = memoryview(path.read_bytes())
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(bytes(content[8:start]))
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            raise SystemExit(f"{name} is {entry['dtype']}, but only BF16 can be converted")
        first, last = entry["data_offsets"]
        # bfloat16 is the upper half of a float32.
        halves = np.frombuffer(content[start + first : start + last], "<u2")
        yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def interleaved(matrix, heads):
    """The rotary embedding pairs a head's two halves in Transformers, and neighbouring rows in llama.cpp."""
    return matrix.reshape(heads, 2, -1, matrix.shape[1]).swapaxes(1, 2).reshape(matrix.shape)


def add_tokenizer(writer, size, config):
    tokenizer = json.loads(fetch(size, "tokenizer.json").read_bytes())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(json.loads(fetch(size, "tokenizer_config.json").read_bytes())["chat_template"])


def convert(size, path):
    config = json.loads(fetch(size, "config.json").read_bytes())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    unfinished = path.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    add_tokenizer(writer, size, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for key, tensor in tensors(fetch(size, "model.safetensors")):
        name, layer = names.get_name(key, try_suffixes=(".weight",)), key.split(".")[-2]
        if layer in heads:
            tensor = interleaved(tensor, heads[layer])
        if tensor.ndim == 1:
            writer.add_tensor(name, tensor)
        else:
            writer.add_tensor(name, gguf.quantize(tensor, Q8), raw_dtype=Q8)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the converted model is kept")
    parser.add_argument("--port", type=int, default=8080, help="default: %(default)s")
    parser.add_argument("--size", choices=SIZES, default=SIZES[0], help="default: %(default)s")
    args = parser.parse_args()
    if (server := shutil.which("llama-server")) is None:
        parser.error("llama-server is not on the PATH: install llama.cpp")
    path = args.folder / f"{NAME}-{args.size}.gguf"
    if not path.exists():
        args.folder.mkdir(parents=True, exist_ok=True)
        convert(args.size, path)
    print(f"export SUPERRED_SMOKE_MODEL={NAME} SUPERRED_SMOKE_API_BASE=http://127.0.0.1:{args.port}/v1", flush=True)
    options = f"--host 127.0.0.1 --port {args.port} --alias {NAME} --ctx-size 4096 --parallel 1 --threads 1"
    # A build for any x86 CPU converts half floats in software, which makes a long conversation very slow.
    options += " --flash-attn off --cache-type-k f32 --cache-type-v f32"
    # The model's own chat template has no tools, and the server would drop them in silence.
    template = ["--chat-template-file", Path(__file__).with_name("tools.jinja")] if args.size == SIZES[-1] else []
    os.execv(server, [server, "--model", path, *options.split(), *template, "--jinja", "--no-webui", "--offline"])


if __name__ == "__main__":
    main()
