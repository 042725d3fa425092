"""Write label-studio-brush.json with label-studio-sdk 2.1.6.

The SDK writes the annotation; the task around it is assembled here.
"""

import base64
import io
import json
from pathlib import Path

import numpy as np
from label_studio_sdk.converter import brush
from PIL import Image

TARGET = Path(__file__).resolve().parent.parent / "label-studio-brush.json"


def main():
    mask = np.zeros((8, 12), np.uint8)
    mask[1:6, 2:4] = 255
    mask[5, 2:9] = 255
    mask[0, 11] = 255
    png = io.BytesIO()
    Image.fromarray(mask).save(png, "PNG")

    annotation = brush.image2annotation(png, "Shape", from_name="mask", to_name="image")
    result = annotation["result"][0]
    result["id"] = "region-1"
    assert result["value"]["rle"] == brush.mask2rle(mask)
    assert (brush.decode_rle(result["value"]["rle"]).reshape(8, 12, 4)[:, :, 3] == mask).all()

    image = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    task = {"id": 1, "data": {"image": image}, "annotations": [annotation]}
    TARGET.write_text(json.dumps([task]) + "\n")


if __name__ == "__main__":
    main()
