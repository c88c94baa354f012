"""The arithmetic of quantized values, with LiteRT's bits. No op is here."""
