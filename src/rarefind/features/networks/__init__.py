"""Pretrained networks: download, and inference without PyTorch."""
