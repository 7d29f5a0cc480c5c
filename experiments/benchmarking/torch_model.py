"""The PyTorch baseline for TransT and MMFT.

It consists of standard layers with the parameter names of the official checkpoint. It is faster than the original,
because attention is fused, position encodings are precomputed, and feature maps are channels-last.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mmft_jax.config import AdapterConfig, ResNetConfig, TransTConfig

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def _make_sine_encoding(side: int, channels: int) -> Tensor:
    index = torch.arange(channels // 2)
    angles = torch.arange(1, side + 1)[:, None] * 2 * torch.pi / side / 10000 ** (index // 2 * 4 / channels)
    encoding = torch.where(index % 2 == 0, angles.sin(), angles.cos())
    return torch.cat([encoding.repeat_interleave(side, 0), encoding.repeat(side, 1)], -1)


class PositionEncoding(nn.Module):
    """Adds the encoding of the template grid or of the search grid, selected by the token count."""

    def __init__(self, config: TransTConfig, channels: int) -> None:
        super().__init__()
        self.template = nn.Buffer(_make_sine_encoding(config.template.size // 8, channels), persistent=False)
        self.search = nn.Buffer(_make_sine_encoding(config.search.size // 8, channels), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return x + (self.search if x.shape[-2] == len(self.search) else self.template).to(x.dtype)


class Bottleneck(nn.Module):
    def __init__(self, in_channels: int, width: int, *, stride: int = 1, dilation: int = 1) -> None:
        super().__init__()
        out_channels = 4 * width
        self.conv1 = nn.Conv2d(in_channels, width, kernel_size=1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(
            width, width, kernel_size=3, stride=stride, padding=dilation, dilation=dilation, bias=False
        )
        self.bn2 = nn.BatchNorm2d(width)
        self.conv3 = nn.Conv2d(width, out_channels, kernel_size=1, bias=False)
        self.bn3 = nn.BatchNorm2d(out_channels)
        projection = nn.Sequential(
            nn.Conv2d(in_channels, out_channels, kernel_size=1, stride=stride, bias=False), nn.BatchNorm2d(out_channels)
        )
        self.downsample = projection if in_channels != out_channels else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn1(self.conv1(x)).relu_()
        y = self.bn2(self.conv2(y)).relu_()
        return self.bn3(self.conv3(y)).add_(self.downsample(x)).relu_()


def _build_resnet(config: ResNetConfig) -> nn.Module:
    body = nn.Sequential()
    body.conv1 = nn.Conv2d(3, config.stem, kernel_size=7, stride=2, padding=3, bias=False)
    body.bn1 = nn.BatchNorm2d(config.stem)
    body.relu = nn.ReLU(inplace=True)
    body.maxpool = nn.MaxPool2d(kernel_size=3, stride=2, padding=1)
    in_channels = config.stem
    stages = zip(config.widths, config.depths, (1, 2, 1), (1, 1, 2), strict=True)
    for number, (width, depth, stride, dilation) in enumerate(stages, start=1):
        blocks = [Bottleneck(in_channels, width, stride=stride, dilation=dilation)]
        in_channels = 4 * width
        blocks += [Bottleneck(in_channels, width) for _ in range(depth - 1)]
        body.add_module(f"layer{number}", nn.Sequential(*blocks))
    return body


class FusionLayer(nn.Module):
    """A feature fusion layer of TransT.

    `streams` holds the suffixes of the parameter names: "1" for the template and "2" for the search in the encoder,
    and "" in the decoder, which has no self-attention.
    """

    def __init__(self, config: TransTConfig, streams: tuple[str, ...]) -> None:
        super().__init__()
        width = config.width
        self.position_encoding = PositionEncoding(config, width)
        for stream in streams:
            for name in ("self_attn", "multihead_attn") if stream else ("multihead_attn",):
                self.add_module(name + stream, nn.MultiheadAttention(width, config.heads, batch_first=True))
            self.add_module(f"linear{stream}1", nn.Linear(width, config.ffn_width))
            self.add_module(f"linear{stream}2", nn.Linear(config.ffn_width, width))
            for index in (1, 2, 3) if stream else (1, 2):
                self.add_module(f"norm{stream}{index}", nn.LayerNorm(width))

    def apply_attention(self, name: str, norm_name: str, x: Tensor, source: Tensor) -> Tensor:
        """Lets `x` attend to `source` through submodule `name`, with a residual connection and `norm_name`."""
        query = self.position_encoding(x)
        key = query if source is x else self.position_encoding(source)
        return getattr(self, norm_name)(x + getattr(self, name)(query, key, source, need_weights=False)[0])

    def apply_feed_forward(self, prefix: str, norm_name: str, x: Tensor) -> Tensor:
        """Applies the two linear layers whose names start with `prefix`, a residual connection and `norm_name`."""
        hidden = getattr(self, f"{prefix}1")(x).relu_()
        return getattr(self, norm_name)(x + getattr(self, f"{prefix}2")(hidden))

    def forward(self, template: Tensor, search: Tensor) -> tuple[Tensor, Tensor]:
        template = self.apply_attention("self_attn1", "norm11", template, template)
        search = self.apply_attention("self_attn2", "norm21", search, search)
        fused_template = self.apply_attention("multihead_attn1", "norm12", template, search)
        fused_search = self.apply_attention("multihead_attn2", "norm22", search, template)
        return (
            self.apply_feed_forward("linear1", "norm13", fused_template),
            self.apply_feed_forward("linear2", "norm23", fused_search),
        )


class Head(nn.Module):
    def __init__(self, width: int, out_features: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width, size) for size in (width, width, out_features))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers[2](self.layers[1](self.layers[0](x).relu_()).relu_())


class Adapter(nn.Module):
    """The band reduction and MMFF, with the heads split evenly between the fused feature and the views."""

    def __init__(self, config: AdapterConfig, base: TransTConfig) -> None:
        super().__init__()
        channels = 4 * base.backbone.widths[-1]
        source_count = config.views + 1
        mlp_width = config.mlp_ratio * channels

        def build_source_projections() -> nn.ModuleList:
            return nn.ModuleList(nn.Linear(channels, channels // source_count, bias=False) for _ in range(source_count))

        self.config = config
        self.linear = nn.Conv2d(config.bands, config.channels, kernel_size=1)
        self.hidden = nn.Conv2d(config.bands, config.reduction_width, kernel_size=1)
        self.correction = nn.Conv2d(config.reduction_width, config.channels, kernel_size=1, bias=False)
        self.weights = nn.Parameter(torch.ones(config.views) / config.views)
        self.position_encoding = PositionEncoding(base, channels // config.heads)
        self.query = nn.Linear(channels, channels, bias=False)
        self.out = nn.Linear(channels, channels, bias=False)
        self.keys = build_source_projections()
        self.values = build_source_projections()
        self.attention_norm = nn.LayerNorm(channels)
        self.mlp_norm = nn.LayerNorm(channels)
        self.mlp = nn.Sequential(
            nn.Linear(channels, mlp_width),
            nn.ReLU(inplace=True),
            nn.Dropout(config.dropout),
            nn.Linear(mlp_width, channels),
        )

    def reduce_bands(self, cubes: Tensor) -> Tensor:
        """Maps `cubes` of shape `[batch, bands, size, size]` to `[batch * views, 3, size, size]`."""
        return (self.linear(cubes) + self.correction(self.hidden(cubes).relu_())).unflatten(1, (-1, 3)).flatten(0, 1)

    def forward(self, features: Tensor) -> Tensor:
        views = features.unflatten(0, (-1, self.config.views))
        fused = (views * self.weights[:, None, None]).sum(1)

        def split_heads(x: Tensor) -> Tensor:
            return x.unflatten(-1, (self.config.heads, -1)).transpose(1, 2)

        def project_sources(layers: nn.ModuleList) -> Tensor:
            sources = (fused, *views.unbind(1))
            return split_heads(torch.cat([layer(x) for layer, x in zip(layers, sources, strict=True)], -1))

        attended = functional.scaled_dot_product_attention(
            self.position_encoding(split_heads(self.query(fused))),
            self.position_encoding(project_sources(self.keys)),
            project_sources(self.values),
            dropout_p=self.config.dropout if self.training else 0.0,
        )
        x = fused + self.attention_norm(self.out(attended.transpose(1, 2).flatten(2)))
        return x + self.mlp_norm(self.mlp(x))


class Network(nn.Module):
    """TransT, or MMFT if `adapter` is set. The base is frozen, so it has no dropout."""

    def __init__(self, config: TransTConfig, adapter: AdapterConfig | None) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.tensor(IMAGENET_MEAN)[:, None, None], persistent=False)
        self.std = nn.Buffer(torch.tensor(IMAGENET_STD)[:, None, None], persistent=False)
        self.backbone: Any = nn.ModuleList([nn.ModuleDict({"body": _build_resnet(config.backbone)})])
        self.input_proj = nn.Linear(4 * config.backbone.widths[-1], config.width)
        encoder = {"layers": nn.ModuleList(FusionLayer(config, streams=("1", "2")) for _ in range(config.layers))}
        decoder = {"layers": nn.ModuleList([FusionLayer(config, streams=("",))]), "norm": nn.LayerNorm(config.width)}
        self.featurefusion_network: Any = nn.ModuleDict(
            {"encoder": nn.ModuleDict(encoder), "decoder": nn.ModuleDict(decoder)}
        )
        self.class_embed = Head(config.width, out_features=2)
        self.bbox_embed = Head(config.width, out_features=4)
        self.requires_grad_(False).eval()
        self.adapter = Adapter(adapter, config).eval() if adapter else None

    def encode(self, crops: Tensor) -> Tensor:
        """Maps `crops` of shape `[batch, bands, size, size]`, with white at 1, to `[batch, tokens, width]`."""
        views = self.adapter.reduce_bands(crops) if self.adapter else crops
        views = ((views - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        tokens = self.backbone[0].body(views).flatten(2).transpose(1, 2)
        return self.input_proj(self.adapter(tokens) if self.adapter else tokens)

    def forward(self, template: Tensor, search_crops: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the logits and the `cx, cy, w, h` box of each search token. `template` is an output of `encode`."""
        search = self.encode(search_crops)
        for layer in self.featurefusion_network.encoder.layers:
            template, search = layer(template, search)
        decoder = self.featurefusion_network.decoder
        search = decoder.layers[0].apply_attention("multihead_attn", "norm1", search, template)
        search = decoder.norm(decoder.layers[0].apply_feed_forward("linear", "norm2", search))
        return self.class_embed(search).float(), self.bbox_embed(search).float().sigmoid()


def compute_loss(logits: Tensor, predicted_boxes: Tensor, target_boxes: Tensor) -> Tensor:
    """Computes TransT's loss.

    Args:
        logits: `[batch, tokens, 2]`, foreground first.
        predicted_boxes: `[batch, tokens, 4]`, as `cx, cy, w, h` in fractions of the crop.
        target_boxes: `[batch, 4]`, as `x, y, w, h` in fractions of the crop.
    """
    side = round(logits.shape[1] ** 0.5)
    target_min = target_boxes[:, None, :2]
    target_max = target_min + target_boxes[:, None, 2:]
    coordinates = torch.arange(side, device=target_boxes.device, dtype=target_boxes.dtype) / side
    grid = torch.cartesian_prod(coordinates, coordinates).flip(-1)
    is_positive = ((grid >= target_min) & (grid < target_max)).all(-1)
    cross_entropy = functional.cross_entropy(
        logits.flatten(0, 1), 1 - is_positive.flatten().long(), weight=logits.new_tensor([1, 1 / 16])
    )
    l1 = (predicted_boxes - torch.cat([(target_min + target_max) / 2, target_max - target_min], -1)).abs().sum(-1)

    predicted_min = predicted_boxes[..., :2] - predicted_boxes[..., 2:] / 2
    predicted_max = predicted_boxes[..., :2] + predicted_boxes[..., 2:] / 2
    intersection = (predicted_max.minimum(target_max) - predicted_min.maximum(target_min)).clamp(min=0).prod(-1)
    union = predicted_boxes[..., 2:].prod(-1) + (target_max - target_min).prod(-1) - intersection
    enclosing_area = (predicted_max.maximum(target_max) - predicted_min.minimum(target_min)).prod(-1)
    giou = intersection / union - 1 + union / enclosing_area
    return 8.334 * cross_entropy + torch.where(is_positive, 5 * l1 + 2 * (1 - giou), 0).sum() / is_positive.sum()
