"""The parameters of a Llama, named as in Transformers, and the usual way to initialize them."""

import torch
from machine import sized
from torch import nn

WIDTH, HIDDEN, LAYERS, WORDS = sized((4096, 11008, 32, 32000), (16, 48, 2, 100))
STD = 0.02


def _linears(**sizes):
    return nn.ModuleDict({name: nn.Linear(*size, bias=False) for name, size in sizes.items()})


def _layer():
    square, up = (WIDTH, WIDTH), (WIDTH, HIDDEN)
    parts = {
        "self_attn": _linears(q_proj=square, k_proj=square, v_proj=square, o_proj=square),
        "mlp": _linears(gate_proj=up, up_proj=up, down_proj=(HIDDEN, WIDTH)),
        "input_layernorm": nn.RMSNorm(WIDTH),
        "post_attention_layernorm": nn.RMSNorm(WIDTH),
    }
    return nn.ModuleDict(parts)


class Llama(nn.Module):
    """Of 6.7 billion parameters, on the meta device."""

    def __init__(self):
        super().__init__()
        with torch.device("meta"):
            self.embed_tokens = nn.Embedding(WORDS, WIDTH)
            self.layers = nn.ModuleList(_layer() for _ in range(LAYERS))
            self.norm = nn.RMSNorm(WIDTH)
            self.lm_head = nn.Linear(WIDTH, WORDS, bias=False)
        self.to(torch.bfloat16)

    def init_weights(self):
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=STD)
            elif isinstance(module, nn.RMSNorm):
                nn.init.ones_(module.weight)
