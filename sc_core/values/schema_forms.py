"""A JSON Schema as API requests and OpenAPI give it, brought into the standard form."""

from collections.abc import Collection, Iterator
from functools import cache
from typing import Any
from urllib.parse import unquote

from sc_core.data.cells import parsed
from sc_core.exact.schemas import part_at

TOOL_WRAPPERS = ("tools", "functions", "function", "parameters", "input_schema", "inputSchema")
#: Where OpenAI, Anthropic, Gemini, Ollama, vLLM and MCP put a schema, or what holds one.
WRAPPERS = (
    *("response_format", "json_schema", "schema", "text", "output_config", "output_format"),
    *("format", "generationConfig", "generation_config", "responseSchema", "response_schema"),
    *("responseJsonSchema", "response_json_schema", "guided_json", "structured_outputs", "json"),
    *TOOL_WRAPPERS,
)
WRAPPER_TYPES = (None, "json_schema", "json_object", "function", "custom")
#: Keywords that hold a schema or a list of them, and those that hold schemas by name.
HOLDERS = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "contains"),
    *("additionalItems", "unevaluatedItems", "additionalProperties", "unevaluatedProperties"),
    "propertyNames",
}
NAMED_HOLDERS = {"properties", "patternProperties", "dependentSchemas", "dependencies"}
DEFINITIONS = {"$defs", "definitions"}
CONSTRAINTS = {
    *HOLDERS,
    *NAMED_HOLDERS,
    *("$ref", "$dynamicRef", "$recursiveRef", "type", "enum", "const", "format", "pattern"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength"),
    *("maxLength", "minItems", "maxItems", "uniqueItems", "minContains", "maxContains"),
    *("minProperties", "maxProperties", "required", "dependentRequired"),
    *("contentEncoding", "contentMediaType"),
}
ANNOTATIONS = {
    *DEFINITIONS,
    *("$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$comment"),
    *("title", "description", "default", "examples", "example", "deprecated", "readOnly"),
    *("writeOnly", "discriminator", "propertyOrdering", "components"),
}


def unwrapped(given: Any) -> Any:
    """The schema inside a request, a response format or a tool's definition."""
    if isinstance(given, list) and given and all(isinstance(tool, dict) for tool in given):
        if len(given) > 1:
            raise ValueError(f"it lists {len(given)} tools. Keep the one whose call is the draft")
        return unwrapped(given[0])
    if not isinstance(given, dict) or given.get("type") not in WRAPPER_TYPES:
        return given
    inside = next((key for key in WRAPPERS if isinstance(given.get(key), dict | list)), None)
    is_schema = given.keys() & CONSTRAINTS - {"type", "format"}
    return given if inside is None or is_schema else unwrapped(given[inside])


def answer_schema(request: dict[str, Any]) -> Any:
    """The schema that a request holds its answer to, or None."""
    for key in WRAPPERS:
        given = parsed(request.get(key))
        if key in TOOL_WRAPPERS or not isinstance(given, dict):
            continue
        schema = unwrapped(given)
        kind = schema.get("type") if isinstance(schema, dict) else None
        if kind == "json_object":
            return {"type": "object"}
        if kind != "text" and constrains(schema):
            return schema
    return None


def branching(schema: Any) -> int:
    """The most alternatives of one `anyOf` or `oneOf` that lead into a recursion."""

    def references(part: Any) -> set[str]:
        keys = ("$ref", "$dynamicRef", "$recursiveRef")
        return {str(each[key]) for each in subschemas(part) for key in keys if key in each}

    @cache
    def following(reference: str) -> set[str]:
        # A reference that is no pointer is taken for one to the whole schema.
        steps = unquote(reference).partition("#")[2].split("/")[1:]
        return references(part_at(schema, steps))

    # What is left, once those that lead nowhere are taken away again and again, leads to a cycle.
    endless = references(schema)
    while ending := {reference for reference in endless if not following(reference) & endless}:
        endless -= ending
    if not endless:
        return 0
    unions = (part.get(key) for part in subschemas(schema) for key in ("anyOf", "oneOf"))
    counts = (sum(bool(references(each) & endless) for each in union or ()) for union in unions)
    return max(counts, default=0)


def subschemas(schema: Any) -> Iterator[dict[str, Any]]:
    """The schema and all that it holds. Data, as under `enum` or `default`, is no schema."""
    if isinstance(schema, list):
        for each in schema:
            yield from subschemas(each)
    elif isinstance(schema, dict):
        yield schema
        for key, held in schema.items():
            if key == "components" and isinstance(held, dict):  # OpenAPI's definitions
                key, held = "$defs", held.get("schemas")
            if key in HOLDERS:
                yield from subschemas(held)
            elif (key in NAMED_HOLDERS or key in DEFINITIONS) and isinstance(held, dict):
                yield from subschemas(list(held.values()))


def standardize(schema: dict[str, Any]) -> None:
    """Rewrites Gemini's upper-case types and OpenAPI's `nullable`, in place."""
    if isinstance(schema.get("type"), str):
        schema["type"] = schema["type"].lower()
    if schema.pop("nullable", None) is not True:
        return
    if schema.keys() & {"$ref", "allOf", "anyOf", "oneOf", "enum", "const"}:
        constraints = {key: schema.pop(key) for key in list(schema) if key in CONSTRAINTS}
        schema["anyOf"] = [constraints, {"type": "null"}]
    elif "type" in schema:
        types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        schema["type"] = types if "null" in types else [*types, "null"]


def allow_null_option(schema: dict[str, Any]) -> None:
    """OpenAI's guide writes an optional choice as a type with "null" and an enum without it."""
    types, options = schema.get("type"), schema.get("enum")
    is_optional = isinstance(types, list) and "null" in types
    if is_optional and isinstance(options, list) and None not in options:
        options.append(None)


def constrains(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return schema is False
    idle = {key for key in ("properties", "required") if not schema.get(key)}
    idle |= {"additionalProperties"} if schema.get("additionalProperties") is True else set()
    return bool(schema.keys() & CONSTRAINTS - idle)


def unchecked(schema: Any, formats: Collection[str]) -> str:
    """The keywords and formats that a validator passes over, such as a misspelled `requried`."""
    names = set()
    for part in subschemas(schema):
        unknown = part.keys() - CONSTRAINTS - ANNOTATIONS
        names |= {f"`{key}`" for key in unknown if not key.startswith("x-")}
        if part.get("format") not in (None, *formats):
            names.add(f"the format {part['format']!r}")
    return ", ".join(sorted(names))
