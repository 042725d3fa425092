"""Write anthropic-log.jsonl with anthropic 2.25.0.

Assistant turns are the SDK's pydantic models, dumped. Its request types are typed dicts.
"""

import base64
import io
import json
from pathlib import Path

from anthropic import types
from PIL import Image

TARGET = Path(__file__).resolve().parent.parent / "anthropic-log.jsonl"


def image():
    png = io.BytesIO()
    Image.new("RGB", (4, 4), (255, 0, 0)).save(png, "PNG")
    data = base64.b64encode(png.getvalue()).decode()
    source = types.Base64ImageSourceParam(type="base64", media_type="image/png", data=data)
    return types.ImageBlockParam(type="image", source=source)


def text(words):
    return types.TextBlockParam(type="text", text=words)


def call(number, city):
    return types.ToolUseBlock(
        type="tool_use", id=f"toolu_{number}", name="get_weather", input={"city": city}
    )


def result(number, **rest):
    return types.ToolResultBlockParam(type="tool_result", tool_use_id=f"toolu_{number}", **rest)


def message(role, content):
    return {"role": role, "content": content}


def turn(*blocks):
    return message(role="assistant", content=[block.model_dump() for block in blocks])


def main():
    answer = types.TextBlock(type="text", text="Oslo is 4 C. The Lima lookup failed.")
    messages = [
        message(role="user", content=[image(), text("Weather in Oslo and Lima?")]),
        turn(
            types.ThinkingBlock(type="thinking", thinking="Look up both.", signature="c2ln"),
            types.TextBlock(type="text", text="Checking both cities."),
            call(1, "Oslo"),
            call(2, "Lima"),
        ),
        message(
            role="user",
            content=[
                result(1, content=[text("4 C"), image()]),
                result(2, content="Station offline", is_error=True),
            ],
        ),
    ]
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    request = {
        "model": "toy-model",
        "system": "You report the weather.",
        "tools": [types.ToolParam(name="get_weather", input_schema=schema)],
        "messages": messages,
    }
    response = types.Message(
        id="msg_1",
        type="message",
        role="assistant",
        model="toy-model",
        content=[answer],
        stop_reason="end_turn",
        usage=types.Usage(input_tokens=30, output_tokens=10),
    )
    rows = [
        {**request, "messages": [*messages, turn(answer)]},
        {
            "request": {**request, "system": [text(request["system"])]},
            "response": response.model_dump(),
        },
    ]
    TARGET.write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main()
