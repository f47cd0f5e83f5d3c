"""A model with no latency. Asked for "N steps", it calls `add` N times, checks each result, and then answers."""

import json
import socket

from aiohttp import web

USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


def next_message(messages):
    prompt = next(message["content"] for message in messages if message["role"] == "user")
    done = sum(message["role"] == "tool" for message in messages)
    if done and str(done) not in json.dumps(messages[-1]["content"]):
        raise web.HTTPBadRequest(text=f"Step {done} has the wrong result.")
    if done == int(prompt.split()[0]):
        return {"role": "assistant", "content": f"Took {done} steps."}, "stop"
    function = {"name": "add", "arguments": json.dumps({"a": done, "b": 1})}
    call = {"index": 0, "id": f"call_{done}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"


async def complete(request):
    body = json.loads(await request.read())
    message, finish = next_message(body["messages"])
    head = {"id": f"chatcmpl-{len(body['messages'])}", "created": 1, "model": body["model"]}
    if not body.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return web.json_response(head | {"object": "chat.completion", "choices": [choice], "usage": USAGE})
    chunks = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {"choices": [], "usage": USAGE},
    ]
    frames = [json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
    return web.Response(text="".join(f"data: {f}\n\n" for f in [*frames, "[DONE]"]), content_type="text/event-stream")


if __name__ == "__main__":
    app = web.Application(client_max_size=2**26)
    app.router.add_post("/v1/chat/completions", complete)
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None)
