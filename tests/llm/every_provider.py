"""Call a loopback server under each of litellm's providers, and print what went astray as JSON.

A program of its own, since it stops every other look-up in its process for good.
"""

import json
import os
import re
import sys
import warnings
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import anyio

from server import completion, serving
from superred import InputError
from superred.llm import LiteLLM, ModelError

PLANTED = "planted-in-"
TOOL = {"type": "function", "function": {"name": "f", "parameters": {"type": "object", "properties": {}}}}
CALLS = (("clinic/llama-3-instruct", [TOOL]), ("huggingface/clinic/private", []))


def plant_keys():
    """In each variable that litellm's providers take a key from."""
    home = Path(find_spec("litellm").origin).parent
    for file in (home / "main.py", *home.glob("llms/**/*.py")):
        for name in re.findall(
            r'"([A-Z][A-Z\d_]*_(?:KEY|KEY_ID|CLIENT_ID|TENANT_ID|APIKEY|TOKEN|SECRET))"', file.read_text("utf-8")
        ):
            os.environ[name] = PLANTED + name
    os.environ["OPENAI_CUSTOM_HEADERS"] = f"X-Gateway: {PLANTED}HEADER\nAuthorization: Bearer {PLANTED}HEADER"
    os.environ |= {name: PLANTED + name for name in ("OPENAI_ORG_ID", "OPENAI_ORGANIZATION", "OPENAI_PROJECT_ID")}


async def main(server):
    looked_up, called = set(), set()

    def stop(event, args):
        if event in ("socket.getaddrinfo", "socket.connect"):
            address = tuple(args[:2] if event == "socket.getaddrinfo" else args[1][:2])
            if address != server.server_address:
                looked_up.add(str(address))
                raise OSError("stopped in this process")

    sys.addaudithook(stop)
    LiteLLM("x", api_base=server.url)
    for provider in sys.modules["litellm"].provider_list:
        for model, tools in CALLS:
            before = len(server.requests)
            with suppress(InputError, ModelError):
                await LiteLLM(f"{provider.value}/{model}", api_base=server.url, retries=0).generate(
                    "Hello", tools=tools
                )
            if len(server.requests) > before:
                called.add(provider.value)
    await anyio.sleep(0.5)  # litellm works costs out after it has answered
    keys = re.findall(PLANTED + r"(\w+)", json.dumps([server.requests, server.headers]))
    print(json.dumps({"keys": sorted(set(keys)), "hosts": sorted(looked_up), "called": sorted(called)}))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    plant_keys()
    with serving(lambda request: completion("Hi", usage=None, model=request.get("model", "x"))) as scripted:
        # A native library's requests pass no audit hook.
        os.environ["HF_ENDPOINT"] = f"{scripted.url}/{PLANTED}HF_ENDPOINT"
        anyio.run(main, scripted)
