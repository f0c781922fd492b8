"""The encoders that models are taught on, unless the user names another."""

TEXT_ENCODER, PHOTO_ENCODER = "minilm:l6-int8", "dinov2:small-int8"
MULTILINGUAL_ENCODER = "minilm:multilingual-int8"
# From this share of rows in other languages on, an English encoder will not do.
FOREIGN_SHARE = 0.2
