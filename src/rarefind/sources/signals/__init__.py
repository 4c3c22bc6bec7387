"""Time series and audio: uniform resampling, and segmentation into windows."""
