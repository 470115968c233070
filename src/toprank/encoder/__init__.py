"""The pretrained image encoder."""

from toprank.encoder.session import ENCODER_VERSION, STAGE_CHANNELS, STAGE_STRIDES, Encoder, prefetch

__all__ = ["ENCODER_VERSION", "STAGE_CHANNELS", "STAGE_STRIDES", "Encoder", "prefetch"]
