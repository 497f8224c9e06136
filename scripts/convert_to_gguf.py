"""Downloads a SmolLM2 model and converts it to GGUF, without PyTorch.

Usage: convert_to_gguf.py MODEL_NAME OUTPUT_PATH
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
import safetensors
from huggingface_hub import hf_hub_download

# The model was trained on 8,192 tokens, which an agent's first prompt can exceed.
CONTEXT_TOKENS = 32_768


def read_model_file(model_name, file_name):
    return Path(hf_hub_download(model_name, file_name)).read_bytes()


def add_architecture(writer, config):
    writer.add_context_length(CONTEXT_TOKENS)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer, model_name, config):
    tokenizer = json.loads(read_model_file(model_name, "tokenizer.json"))
    tokenizer_config = json.loads(read_model_file(model_name, "tokenizer_config.json"))
    ids_by_token = tokenizer["model"]["vocab"]
    tokens = sorted(ids_by_token, key=ids_by_token.get)
    control_tokens = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [
            gguf.TokenType.CONTROL if token in control_tokens else gguf.TokenType.NORMAL
            for token in tokens
        ]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer_config["chat_template"])


def decode_bfloat16(tensor):
    """A bfloat16 is the upper half of a float32."""
    upper_halves = np.frombuffer(tensor["data"], np.uint16).astype(np.uint32)
    return (upper_halves << 16).view(np.float32).reshape(tensor["shape"])


def interleave_rotary_rows(weights, head_count):
    """Transformers stores the two halves of each head apart, and llama.cpp alternates them."""
    halves = weights.reshape(head_count, 2, -1, weights.shape[1])
    return halves.swapaxes(1, 2).reshape(weights.shape)


def add_tensors(writer, model_name, config):
    name_map = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in safetensors.deserialize(read_model_file(model_name, "model.safetensors")):
        weights = decode_bfloat16(tensor)
        if ".q_proj." in name:
            weights = interleave_rotary_rows(weights, config["num_attention_heads"])
        elif ".k_proj." in name:
            weights = interleave_rotary_rows(weights, config["num_key_value_heads"])
        writer.add_tensor(name_map.get_name(name, try_suffixes=[".weight"]), weights)


def convert_model(model_name, output_path):
    config = json.loads(read_model_file(model_name, "config.json"))
    partial_path = output_path.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial_path, "llama")
    add_architecture(writer, config)
    add_tokenizer(writer, model_name, config)
    add_tensors(writer, model_name, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial_path.rename(output_path)


if __name__ == "__main__":
    convert_model(sys.argv[1], Path(sys.argv[2]))
