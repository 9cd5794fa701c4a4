"""The published networks. A further checkpoint of a transformer's family is one more row."""

from typing import NamedTuple


class Family(NamedTuple):
    """How some transformers are built, and what their files call each part."""

    epsilon: float  # Of its norms.
    class_token: bool  # Otherwise a last attention layer sums up the patches.
    tanh_gelu: bool
    imagenet_scaled: bool  # Otherwise its pixels run from -1 to 1.
    sides: tuple[int, ...]  # Of the images that suit it.
    prefix: str
    parts: dict[str, str]  # From our names to theirs. In a block's, {} is its number.
    unused: str  # A pattern for the further arrays that a file may have.


class Transformer(NamedTuple):
    """One checkpoint."""

    family: Family
    width: int
    blocks: int
    patch: int  # Pixels a side.
    megabytes: int
    repository: str
    revision: str
    sha256: str


def _block(start: str, **parts: str) -> dict[str, str]:
    return {f"block{{}}.{ours}": f"{start}.{{}}.{theirs}" for ours, theirs in parts.items()}


_PATCHES = {
    "patches": "embeddings.patch_embeddings.projection",
    "positions": "embeddings.position_embeddings",
    "class_token": "embeddings.cls_token",
    "norm": "layernorm",
}
_ATTENTION = {name: f"attention.attention.{name}" for name in ("query", "key", "value")}
_ATTENTION["out"] = "attention.output.dense"
_DINOV2 = Family(
    epsilon=1e-6,
    class_token=True,
    tanh_gelu=False,
    imagenet_scaled=True,
    sides=(112, 168, 224),
    prefix="",
    parts=_PATCHES
    | _block("encoder.layer", **_ATTENTION, norm1="norm1", norm2="norm2")
    | _block("encoder.layer", fc1="mlp.fc1", fc2="mlp.fc2")
    | _block("encoder.layer", out_scale="layer_scale1.lambda1", fc2_scale="layer_scale2.lambda1"),
    unused=r"embeddings\.mask_token",
)
_VIT = Family(
    epsilon=1e-12,
    class_token=True,
    tanh_gelu=False,
    imagenet_scaled=False,
    sides=(224,),
    prefix="vit.",
    parts=_PATCHES
    | _block("encoder.layer", **_ATTENTION, norm1="layernorm_before", norm2="layernorm_after")
    | _block("encoder.layer", fc1="intermediate.dense", fc2="output.dense"),
    unused=r"(classifier|vit\.pooler\.dense)\.\w+",
)
_SIGLIP_BLOCK = _block(
    "encoder.layers",
    **{name: f"self_attn.{name[0]}_proj" for name in ("query", "key", "value")},
    out="self_attn.out_proj",
    norm1="layer_norm1",
    norm2="layer_norm2",
    fc1="mlp.fc1",
    fc2="mlp.fc2",
)
_SIGLIP = Family(
    epsilon=1e-6,
    class_token=False,
    tanh_gelu=True,
    imagenet_scaled=False,
    sides=(224,),
    prefix="vision_model.",
    parts=_SIGLIP_BLOCK
    | {
        "patches": "embeddings.patch_embedding",
        "positions": "embeddings.position_embedding.weight",
        "norm": "post_layernorm",
        "pool.probe": "head.probe",
        "pool.in_weight": "head.attention.in_proj_weight",
        "pool.in_bias": "head.attention.in_proj_bias",
        "pool.out": "head.attention.out_proj",
        "pool.norm2": "head.layernorm",
        "pool.fc1": "head.mlp.fc1",
        "pool.fc2": "head.mlp.fc2",
    },
    unused=r"text_model\..*|logit_(scale|bias)",
)
SIGLIP_TEXT = _SIGLIP._replace(
    prefix="text_model.",
    parts=_SIGLIP_BLOCK
    | {
        "words": "embeddings.token_embedding.weight",
        "positions": "embeddings.position_embedding.weight",
        "norm": "final_layer_norm",
        "projection": "head",
    },
)


class ConvNet(NamedTuple):
    """One of timm's checkpoints."""

    module: str  # That builds it.
    repository: str
    arrays: str  # A pattern for the names of those that it reads, or can do without.


_RESNET = r"(conv1|bn1|fc|layer({})\.((conv|bn)[1-{}]|downsample\.[01]))\.\w+"
_MOBILENET = r"(conv_stem|bn1|(conv|norm)_head|classifier|blocks\.({}))\.[\w.]+"
CONVNETS = {
    "resnet18": ConvNet("imagenet", "timm/resnet18.a1_in1k", _RESNET.format(r"[1-4]\.[01]", 2)),
    "resnet50": ConvNet(
        "imagenet", "timm/resnet50.a1_in1k", _RESNET.format(r"[1-4]\.[0-2]|2\.3|3\.[3-5]", 3)
    ),
    "mobilenetv3_small": ConvNet(
        *("mobilenet", "timm/mobilenetv3_small_100.lamb_in1k"),
        _MOBILENET.format(r"[0-5]\.0|[1-4]\.1|[24]\.2"),
    ),
    "mobilenetv3_large": ConvNet(
        *("mobilenet", "timm/mobilenetv3_large_100.ra_in1k"),
        _MOBILENET.format(r"[0-6]\.0|[1-5]\.1|[235]\.2|3\.3"),
    ),
    "mobilenetv4_small": ConvNet(
        *("mobilenet", "timm/mobilenetv4_conv_small.e2400_r224_in1k"),
        _MOBILENET.format(r"[01]\.[01]|[23]\.[0-5]|4\.0"),
    ),
}

SIGLIP = "siglip_base"
TRANSFORMERS = {
    "dinov2_small": Transformer(
        *(_DINOV2, 384, 12, 14, 88, "facebook/dinov2-small"),
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
    "dinov2_base": Transformer(
        *(_DINOV2, 768, 12, 14, 346, "facebook/dinov2-base"),
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
    ),
    "vit_base": Transformer(
        *(_VIT, 768, 12, 16, 346, "google/vit-base-patch16-224"),
        "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
        "1cea07110a4a47edc51420b2dda6f3b8b58e7256e8f44b4ea6aa9696162ccb5d",
    ),
    SIGLIP: Transformer(
        *(_SIGLIP, 768, 12, 16, 813, "google/siglip-base-patch16-224"),
        "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
    ),
}
