"""The networks that read the images: built-in ones, timm's, transformers' and plug-ins."""
