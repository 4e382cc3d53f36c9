"""Checks captured requests against the types of each maker's own SDK.

The SDKs' request types are TypedDicts, which check nothing when they run, so `faults` walks them.
It is stricter than they are in one way: a field that they do not name is a fault.
"""

import collections.abc
import json
import sys
import types
import typing
from typing import Any

import pydantic
import typing_extensions
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from google import genai
from google.genai import models
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

LISTS = (list, collections.abc.Iterable, collections.abc.Sequence)
TABLES = (dict, collections.abc.Mapping)


def faults(value: Any, kind: Any, place: str) -> list[str]:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind in (object, Any):
        return []
    if isinstance(kind, typing_extensions.TypeAliasType):
        return faults(value, kind.__value__, place)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return faults(value, arguments[0], place)
    if origin in (typing.Union, types.UnionType):
        return min((faults(value, choice, place) for choice in arguments), key=len)
    if origin is typing.Literal and value in arguments:
        return []
    if origin in LISTS and isinstance(value, list):
        return [f for i, item in enumerate(value) for f in faults(item, arguments[0], f"{place}/{i}")]
    if origin in TABLES and isinstance(value, dict):
        return [f for key, item in value.items() for f in faults(item, arguments[1], f"{place}/{key}")]
    if typing_extensions.is_typeddict(kind) and isinstance(value, dict):
        return field_faults(value, kind, place)
    if type(value) is kind or (kind is float and type(value) is int):
        return []
    return [f"{place} is not {kind}"]


def field_faults(value: dict[str, Any], kind: Any, place: str) -> list[str]:
    fields = typing_extensions.get_type_hints(kind, include_extras=True)
    found = [f"{place}/{name} is unknown" for name in value if name not in fields]
    for name, field in fields.items():
        if name in value:
            found += faults(value[name], field, f"{place}/{name}")
        elif typing.get_origin(field) is typing.Required:
            found.append(f"{place}/{name} is missing")
    return found


def gemini_faults(body: dict[str, Any], is_vertex: bool) -> list[str]:
    """The SDK must take the request, and be willing to send each of its fields to this provider."""
    config = {**body, **body["generationConfig"]}
    contents = config.pop("contents")
    del config["generationConfig"]
    client = genai.Client(vertexai=is_vertex, api_key="dummy")
    convert = models._GenerateContentParameters_to_vertex if is_vertex else models._GenerateContentParameters_to_mldev
    try:
        turns = [genai.types.Content.model_validate(turn) for turn in contents]
        settings = genai.types.GenerateContentConfig.model_validate(config)
        sent = convert(client._api_client, {"model": "m", "contents": turns, "config": settings})
    except (pydantic.ValidationError, ValueError) as error:
        return [str(error)]
    return [f"/{name} is not sent" for name in body if name not in sent]


def without(value: Any, name: str) -> Any:
    if isinstance(value, dict):
        return {key: without(field, name) for key, field in value.items() if key != name}
    if isinstance(value, list):
        return [without(item, name) for item in value]
    return value


def request_faults(path: str, body: dict[str, Any]) -> list[str]:
    if ":streamGenerateContent" in path:
        return gemini_faults(body, "/publishers/" in path)
    if path.endswith(":streamRawPredict"):
        # The SDK moves the model to the path, and adds the version.
        return faults({"model": "m", **without(body, "anthropic_version")}, MessageCreateParamsStreaming, "")
    if path.endswith("/messages"):
        return faults(body, MessageCreateParamsStreaming, "")
    if path.endswith("/responses"):
        return faults(body, ResponseCreateParamsStreaming, "")
    if path.startswith("/api/"):
        # This is OpenRouter's own addition to OpenAI's types.
        body = without(body, "cache_control")
    return faults(body, CompletionCreateParamsStreaming, "")


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        requests = json.load(file)
    for request in requests:
        path, body = request["path"], request["body"]
        if found := request_faults(path, body):
            sys.exit(f"{path}: {found}")
        # The control: the same request, with its user's turns misspelt, must be refused.
        spoilt = json.loads(json.dumps(body).replace('"role": "user"', '"rolle": "user"'))
        if not request_faults(path, spoilt):
            sys.exit(f"{path}: a spoilt request is accepted")
    print(f"{len(requests)} requests are accepted")


main()
