"""Small transformers models with random weights, saved as the hub would serve them."""

import json

import torch
import transformers as tf
from tokenizers import Tokenizer, models, pre_tokenizers

LAYERS = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
LAYERS |= {"num_hidden_layers": 1}
VIT = LAYERS | {"image_size": 64, "patch_size": 8}
WORDS = ["?", "a", "photo", "of", "kitchen", "corridor", "office", "stove", "living", "room"]
TEXT = LAYERS | {"vocab_size": len(WORDS), "max_position_embeddings": 12}
TEXT |= {"pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 2}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
STATISTICS = {"image_mean": [0.2, 0.4, 0.6], "image_std": [0.3, 0.5, 0.7]}
CONFIGS = {
    "siglip": lambda: tf.SiglipConfig(vision_config=VIT, text_config=TEXT),
    "clip": lambda: tf.CLIPConfig(vision_config=VIT, text_config=TEXT, projection_dim=24),
    "dinov2": lambda: tf.Dinov2Config(**VIT),
    "dinov2_with_registers": lambda: tf.Dinov2WithRegistersConfig(**VIT),
    "vit": lambda: tf.ViTConfig(**VIT),
    "resnet": lambda: tf.ResNetConfig(embedding_size=8, **STAGES),
    "convnext": lambda: tf.ConvNextConfig(num_stages=2, **STAGES),
}


def save_model(family, folder):
    torch.manual_seed(0)
    model = tf.AutoModel.from_config(CONFIGS[family]()).eval()
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(STATISTICS))
    words = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tf.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="?").save_pretrained(folder)
    return model


def normalised(images):
    mean, std = (torch.tensor(each).view(3, 1, 1) for each in STATISTICS.values())
    return (images / 255 - mean) / std
