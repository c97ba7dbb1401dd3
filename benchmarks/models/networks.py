"""The models in PyTorch. Each takes its inputs, and an iterator over its weights."""

import torch
from torch.nn import functional


def linear(x, weights):
    return functional.linear(x, next(weights), next(weights))


def layer_norm(x, weights):
    centred = x - x.mean(-1, keepdim=True)
    scale = torch.rsqrt(centred.square().mean(-1, keepdim=True) + 1e-5)
    return centred * scale * next(weights) + next(weights)


def by_head(x):
    return x.unflatten(-1, (12, -1)).transpose(1, 2)


def attention(queries, keys, values):
    scores = queries @ keys.mT / queries.shape[-1] ** 0.5
    return (scores.softmax(-1) @ values).transpose(1, 2).flatten(2)


def encoder(inputs, weights):
    """Six layers with MiniLM's sizes, on 128 tokens."""
    (x,) = inputs
    for _ in range(6):
        attended = attention(*[by_head(linear(x, weights)) for _ in range(3)])
        x = layer_norm(x + linear(attended, weights), weights)
        x = layer_norm(x + linear(functional.gelu(linear(x, weights)), weights), weights)
    return x


def decode_step(inputs, weights):
    """Six layers with GPT-2's sizes: the logits of one token, after 512 that are cached."""
    x, *cache = inputs
    for layer in zip(cache[::2], cache[1::2]):
        query, *new = map(by_head, linear(layer_norm(x, weights), weights).chunk(3, -1))
        x = x + linear(attention(query, *(torch.cat(own, 2) for own in zip(layer, new))), weights)
        hidden = functional.gelu(linear(layer_norm(x, weights), weights), approximate="tanh")
        x = x + linear(hidden, weights)
    return functional.linear(layer_norm(x, weights), next(weights))


def convolution(x, weights, stride=1):
    """With the scale and the shift of a batch norm."""
    filters = next(weights)
    y = functional.conv2d(x, filters, stride=stride, padding=filters.shape[-1] // 2)
    return y * next(weights).view(-1, 1, 1) + next(weights).view(-1, 1, 1)


def resnet50(inputs, weights):
    """On one image of 224 by 224."""
    x = functional.max_pool2d(convolution(*inputs, weights, 2).relu(), 3, 2, 1)
    for stage, depth in enumerate((3, 4, 6, 3)):
        for block in range(depth):
            stride = 2 if stage and not block else 1
            y = convolution(convolution(x, weights).relu(), weights, stride).relu()
            y = convolution(y, weights)
            x = (y + (x if block else convolution(x, weights, stride))).relu()
    return linear(x.mean((2, 3)), weights)


def _codes(packed):
    return torch.stack([packed & 15, packed >> 4], -1).flatten(1)


def int4_linear(inputs, weights):
    """One token through 4,096 by 4,096 weights of four bits, with a scale for every 128."""
    x, packed = inputs
    levels = _codes(packed).unflatten(1, (-1, 128)).float() - 8
    return functional.linear(x, (levels * next(weights)).flatten(1))


def int4_kernel(x, packed, scales):
    """A call of PyTorch's own kernel for that. Its repacking of the weights is not timed."""
    repacked = torch._convert_weight_to_int4pack_for_cpu(_codes(packed).int(), 1)
    scales_and_zeros = functional.pad(scales, (0, 1)).transpose(0, 1).contiguous()
    return lambda: torch._weight_int4pack_mm_for_cpu(x, repacked, 128, scales_and_zeros)


# With the number of its inputs.
NETWORKS = {
    own.__name__: (own, count)
    for own, count in [(encoder, 1), (decode_step, 13), (resnet50, 1), (int4_linear, 2)]
}
KERNELS = {"int4_linear": int4_kernel}
