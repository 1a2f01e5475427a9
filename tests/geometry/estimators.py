"""Tiny depth estimators with random weights, in the hub's format."""

import torch
import transformers


def save_estimator(folder, family="depth_anything", *, seed=0, **settings):
    torch.manual_seed(seed)
    backbone = transformers.Dinov2Config(
        hidden_size=8,
        num_hidden_layers=4,
        num_attention_heads=2,
        image_size=64,
        patch_size=16,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = transformers.AutoConfig.for_model(
        family,
        backbone_config=backbone,
        patch_size=16,
        hidden_size=8,
        reassemble_hidden_size=8,
        neck_hidden_sizes=[8] * 4,
        fusion_hidden_size=8,
        initializer_range=0.12,
        **settings,
    )
    transformers.AutoModelForDepthEstimation.from_config(config).save_pretrained(folder)
    processor = transformers.DPTImageProcessor
    if family == "zoedepth":
        processor = transformers.ZoeDepthImageProcessor
    size = {"height": 64, "width": 64}
    processor(size=size, keep_aspect_ratio=True, ensure_multiple_of=16).save_pretrained(folder)
    return str(folder)
