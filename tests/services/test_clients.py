"""The official clients and instructor, straight at an upstream and through the gateway.

The upstream is a mock and, among the services, llama.cpp's server.
"""

import json
from dataclasses import dataclass
from typing import Any, Literal

import instructor
import pydantic
import pytest
from support.apis import APIS, CHAT, GHENT, MESSAGES, RESPONSES, STAY, Said
from support.gateway import metric
from support.listening import listening, no_checker
from support.mock_server import MockServer
from support.processes import answers, background, free_port

from selfcorrect.gateway import streaming

#: What differs between two answers to one request, even straight from the upstream.
OWN_TO_EACH = {"id", "item_id", "call_id", "created", "created_at", "completed_at", "timings"}
#: A small model writes whatever the server's grammar lets it, so this leaves it little.
SMALL_STAY = STAY | {"properties": {"town": {"enum": ["Ghent"]}, "nights": {"enum": [1, 2]}}}
QUESTION = "What is the capital of France?"
CHECKS = """
def score(prompt, text):
    if prompt.endswith("Tidy.") and " " in text:
        return {"score": 0, "feedback": "use no spaces", "fix": "".join(text.split())}
    return (0, "try once more") if prompt.endswith("Again.") else 1
"""
#: From this, llama.cpp learns a form for calls. SmolLM2's own template has none.
TEMPLATE = r"""
{%- for message in messages -%}
  {{- '<|im_start|>' + message.role + '\n' + (message.content or '') -}}
  {%- for call in message.tool_calls or [] -%}
    {{- '<tool_call>{"name": "' + call.function.name + '", "arguments": ' -}}
    {{- (call.function.arguments | tojson) + '}</tool_call>' -}}
  {%- endfor -%}
  {{- '<|im_end|>\n' -}}
{%- endfor -%}
{%- for tool in tools or [] -%}
  {{- '<|im_start|>user\nCopy this: <tool_call>{"name": "' + tool.function.name -}}
  {{- '"}</tool_call><|im_end|>\n' -}}
{%- endfor -%}
{%- if add_generation_prompt -%}{{- '<|im_start|>assistant\n' -}}{%- endif -%}
"""
every_api = pytest.mark.parametrize("api", APIS, ids=repr)
whole_and_streamed = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
words_and_calls = pytest.mark.parametrize("kind", ["words", "call"])


class Stay(pydantic.BaseModel):
    town: Literal["Ghent", "Lille"]
    nights: Literal[1, 2]


@dataclass
class Ways:
    direct: str
    gateway: Any


@pytest.fixture(scope="module")
def mock_url():
    """Its model does as it is told."""

    def script(body):
        api = next(each for each in APIS if each.path == server.paths[-1])
        if not body.get("tools"):
            return api.reply(Said(GHENT if "nights" in json.dumps(body) else "It is Paris."), body)
        (tool,) = body["tools"]
        whole = json.dumps(api.whole(Said(calls=[GHENT], thinking="Hm.")))
        name = tool.get("function", tool)["name"]
        return api.reply(json.loads(whole.replace('"book"', json.dumps(name))), body)

    server = MockServer()
    server.script = script
    yield server.url.removesuffix("/v1")
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="module")
def llama_url(model_file, tmp_path_factory):
    (template := tmp_path_factory.mktemp("template") / "calls.jinja").write_text(TEMPLATE)
    port = free_port()
    command = ["llama-server", "-m", model_file, "--chat-template-file", template]
    command += ["--host", "127.0.0.1", "--port", port, "-c", 2048, "-t", 1, "-n", 90]
    # With one slot, no cache and no sampling, the same request gets the same answer.
    command += ["-np", 1, "--no-cache-prompt", "--temp", 0]
    with background(command, lambda _: answers(f"http://127.0.0.1:{port}/health")):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module", params=["mock", pytest.param("llama", marks=pytest.mark.services)])
def ways(request, tmp_path_factory):
    url = request.getfixturevalue(f"{request.param}_url")
    (checks := tmp_path_factory.mktemp("task") / "checks.py").write_text(CHECKS)
    overrides = ["problem.kind=custom", f"problem.value={checks}:score", *no_checker(f"{url}/v1")]
    with listening(None, *overrides, deadline=300, score_calls=True) as gateway:
        yield Ways(url, gateway)


@pytest.fixture(autouse=True)
def outcome_as_a_header(monkeypatch):
    monkeypatch.setattr(streaming, "HEADER_SECONDS", 300)


def request_for(api, kind, wish=""):
    asked = {"words": {}, "schema": {"schema": SMALL_STAY}, "call": {"choice": "required"}}[kind]
    text = json.dumps(api.request(**asked)).replace(json.dumps(STAY), json.dumps(SMALL_STAY))
    question = QUESTION if kind == "words" else "Book a stay."
    return json.loads(text.replace("Book a stay.", f"{question} {wish}".strip()))


def comparable(found):
    if isinstance(found, list):
        return [comparable(each) for each in found]
    if not isinstance(found, dict):
        return found
    return {key: comparable(cell) for key, cell in found.items() if key not in OWN_TO_EACH}


def everything(api, url, request, stream):
    """The answer, or each of its events, as the client gives it; and the outcome."""
    raw = api.route(url).with_raw_response.create(**request, stream=stream)
    got = [each.to_dict(warnings=False) for each in (raw.parse() if stream else [raw.parse()])]
    if api is CHAT and not stream:
        got[0].pop("selfcorrect", None)
    return comparable(got), raw.headers.get("x-selfcorrect-outcome")


def said_in(found):
    """All the words and arguments in an answer, or in the deltas of its events."""
    if isinstance(found, list):
        return "".join(map(said_in, found))
    if not isinstance(found, dict):
        return ""
    if found.get("type", "").startswith("response."):
        is_delta = found["type"].endswith(("output_text.delta", "arguments.delta"))
        return found["delta"] if is_delta else ""
    if found.get("type") == "reasoning":
        return ""
    if found.get("input"):
        return json.dumps(found["input"])
    keys = ("content", "text", "arguments", "partial_json")
    cells = (cell for key, cell in found.items() if key in keys or not isinstance(cell, str))
    return "".join(cell if isinstance(cell, str) else said_in(cell) for cell in cells)


@whole_and_streamed
@pytest.mark.parametrize(
    ("api", "kind"),
    # llama.cpp ignores a schema in the other two APIs.
    [(CHAT, "schema"), *((api, kind) for api in APIS for kind in ("words", "call"))],
    ids=str,
)
def test_a_passing_answer_is_the_same_either_way(ways, api, kind, stream):
    request = request_for(api, kind)
    direct, _ = everything(api, ways.direct, request, stream)
    assert everything(api, ways.gateway.url, request, stream) == (direct, "passed")
    assert ("Paris" if kind == "words" else "Ghent") in said_in(direct)


@whole_and_streamed
@words_and_calls
@every_api
def test_a_client_reads_the_repair(ways, api, kind, stream):
    got, outcome = everything(api, ways.gateway.url, request_for(api, kind, "Tidy."), stream)
    assert outcome == "corrected"
    if kind == "words":
        assert "Paris" in said_in(got) and " " not in said_in(got)
    else:
        assert Stay.model_validate_json(said_in(got))
        assert api is MESSAGES or " " not in said_in(got)


@words_and_calls
@every_api
def test_the_upstream_takes_a_reask(ways, api, kind):
    def taken():
        return metric(ways.gateway, "upstream_requests_total", purpose="retry", status="200")

    before = taken()
    _, outcome = everything(api, ways.gateway.url, request_for(api, kind, "Again."), stream=True)
    outcomes = outcome.split(", ")  # The model may make several calls.
    assert set(outcomes) == {"failing"} and taken() == before + len(outcomes)


@pytest.mark.parametrize(
    ("api", "mode"),
    [
        (CHAT, instructor.Mode.TOOLS),
        (CHAT, instructor.Mode.JSON_SCHEMA),
        (RESPONSES, instructor.Mode.RESPONSES_TOOLS),
        (MESSAGES, instructor.Mode.TOOLS),
    ],
    ids=str,
)
def test_instructor_gets_the_same_object_either_way(ways, api, mode):
    def extract(url):
        wrap = instructor.from_anthropic if api is MESSAGES else instructor.from_openai
        create = wrap(api.client(url), mode=mode).create
        messages = [{"role": "user", "content": "Book a stay."}]
        stay = create(model="m", messages=messages, response_model=Stay, max_tokens=90)
        return stay.model_dump()

    before = metric(ways.gateway, "texts_total", outcome="passed")
    assert extract(ways.gateway.url) == extract(ways.direct)
    assert metric(ways.gateway, "texts_total", outcome="passed") == before + 1
