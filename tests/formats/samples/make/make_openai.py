"""Write openai-log.jsonl with openai 3.76.1.

Assistant turns are the SDK's pydantic models, dumped. Its request types are typed dicts.
"""

import json
from pathlib import Path

from openai.types import chat

TARGET = Path(__file__).resolve().parent.parent / "openai-log.jsonl"


def call(number, city):
    return chat.ChatCompletionMessageFunctionToolCall(
        id=f"call_{number}",
        type="function",
        function={"name": "get_weather", "arguments": json.dumps({"city": city})},
    )


def main():
    calls = chat.ChatCompletionMessage(
        role="assistant", tool_calls=[call(1, "Oslo"), call(2, "Lima")]
    )
    answer = chat.ChatCompletionMessage(role="assistant", content="Oslo is 4 C and Lima is 19 C.")
    messages = [
        chat.ChatCompletionSystemMessageParam(role="system", content="You report the weather."),
        chat.ChatCompletionUserMessageParam(role="user", content="Weather in Oslo and Lima?"),
        calls.model_dump(),
        chat.ChatCompletionToolMessageParam(role="tool", tool_call_id="call_1", content="4 C"),
        chat.ChatCompletionToolMessageParam(
            role="tool", tool_call_id="call_2", content=[{"type": "text", "text": "19 C"}]
        ),
    ]
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tool = chat.ChatCompletionFunctionToolParam(
        type="function", function={"name": "get_weather", "parameters": schema}
    )
    request = {"model": "toy-model", "tools": [tool], "messages": messages}
    response = chat.ChatCompletion(
        id="chatcmpl-1",
        object="chat.completion",
        created=0,
        model="toy-model",
        choices=[{"index": 0, "finish_reason": "stop", "message": answer}],
        usage={"prompt_tokens": 30, "completion_tokens": 10, "total_tokens": 40},
    )
    rows = [
        {**request, "messages": [*messages, answer.model_dump()]},
        {"request": request, "response": response.model_dump()},
    ]
    TARGET.write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main()
