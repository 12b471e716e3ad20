"""Arrays as text, so that the priors can be stored in a checkpoint's JSON with a run's other facts."""

import base64
import io
import zlib

import numpy as np


def as_text(array: np.ndarray) -> str:
    file = io.BytesIO()
    np.save(file, array)
    return base64.b64encode(zlib.compress(file.getvalue(), 1)).decode()


def from_text(text: str) -> np.ndarray:
    return np.load(io.BytesIO(zlib.decompress(base64.b64decode(text))), allow_pickle=False)
