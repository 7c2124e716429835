"""Http workers that move batches of 250 items as fast as they can."""

import http.client
import json
import os

BATCH = 250
SIDECAR = http.client.HTTPConnection(os.environ["PRODCON_URL"].removeprefix("http://"))


def post(target: str, body: bytes) -> bytes:
    SIDECAR.request("POST", target, body)
    return SIDECAR.getresponse().read()


def produce() -> None:
    lines = (b"x" * 100 + b"\n") * BATCH
    while b"error" not in post("/v1/items?lines=true", lines):
        pass


def consume() -> None:
    answers = b""
    while not (batch := json.loads(post(f"/v1/answers?next={BATCH}", answers)))["stop"]:
        answers = json.dumps({"ack": [claim["claim"] for claim in batch["claims"]]}).encode()


if os.environ["PRODCON_ROLE"] == "producer":
    produce()
else:
    consume()
