"""SigLIP's tower for text (Zhai et al., 2023), which places words among the images."""

import string

import keras
import numpy as np
from sentencepiece import SentencePieceProcessor

from libml.backend.tensorflow import tf
from libml.networks import weights
from libml.networks.converting import converted
from libml.networks.pretrained import SIGLIP, SIGLIP_TEXT, TRANSFORMERS
from libml.networks.transformer import block, dense, normalized, with_positions
from libml.utils.errors import explained

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class TextTower:
    """From the weights at `source`, which is as `--weights`."""

    def __init__(self, source: str) -> None:
        arrays = converted(SIGLIP, source, SIGLIP_TEXT, None)
        words, width = arrays["words/embeddings"].shape
        self._length = length = arrays["positions/embeddings"].size // width
        path = weights.located(SIGLIP, source, weights.TOKENIZER)
        with explained(f"Cannot read the tokenizer {path}", RuntimeError):
            self._tokenizer = SentencePieceProcessor(model_proto=path.read_bytes())
        tokens = keras.Input((length,), dtype="int32")
        x = with_positions(keras.layers.Embedding(words, width, "zeros", name="words")(tokens))
        for number in range(TRANSFORMERS[SIGLIP].blocks):
            x = block(x, f"block{number}", SIGLIP_TEXT)
        last = dense(normalized(x[:, -1], "norm", SIGLIP_TEXT), width, "projection")
        model = keras.Model(tokens, last)
        for weight in model.weights:
            weight.assign(arrays.pop(weight.path))
        self._network = tf.function(model, autograph=False)

    def tokens(self, text: str) -> list[int]:
        """As in its training: in lower case, with no punctuation, and filled up with end marks."""
        plain = " ".join(text.lower().translate(_NO_PUNCTUATION).split())
        own = self._tokenizer.encode(plain)[: self._length - 1]
        return own + [self._tokenizer.eos_id()] * (self._length - len(own))

    def embedding(self, text: str) -> np.ndarray:
        """One at a time, so that its rounding does not depend on the others."""
        return self._network(np.array([self.tokens(text)], np.int32)).numpy()[0]
