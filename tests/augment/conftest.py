import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def truncating_pillow(monkeypatch):
    """Pillow as the published recipes had it. Its blends rounded down until version 13.1."""
    installed = Image.blend

    def blend(base, picture, share):
        low, high = np.asarray(base, np.float32), np.asarray(picture, np.float32)
        pixels = np.clip(low + np.float32(share) * (high - low), 0, 255).astype(np.uint8)
        assert set(np.unique(np.asarray(installed(base, picture, share), int) - pixels)) <= {0, 1}
        return Image.fromarray(pixels)

    monkeypatch.setattr(Image, "blend", blend)
