"""The robustness suite's commands. history.rs describes what they record."""

import fcntl
import http.client
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

INDEX = os.environ["PRODCON_INDEX"]
POD = os.environ["PRODCON_POD"]
HISTORY = os.open("history", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
SIDECAR = http.client.HTTPConnection(os.environ["PRODCON_URL"].removeprefix("http://"))
PUT_BATCH = 100


def record(words: str) -> None:
    os.write(HISTORY, f"{POD}/{os.getpid()} {words}\n".encode())


def call(method: str, target: str, body: str = "", sequence: int = 0) -> Any:
    """Never retries: a command that fails for want of its sidecar must not be blamed."""
    # Sequence numbers would hide a commit that is made twice, so one producer goes without.
    SIDECAR.request(method, target, body.encode(), {} if INDEX == "2" else {"Prodcon-Sequence": str(sequence)})
    reply = SIDECAR.getresponse()
    if reply.status >= 300:
        sys.exit(f"{target}: {reply.status} {reply.read()!r}")
    return json.load(reply)


def batch_end(first: int) -> int:
    """A put that was cut off leaves a part of a batch. Totals must be whole ones, for `regrouped`."""
    return first - first % PUT_BATCH + PUT_BATCH


def lines(first: int) -> str:
    return "".join(f"{INDEX}-{number}\n" for number in range(first, batch_end(first)))


def http_producer() -> None:
    made = call("GET", "/v1/cursor")
    while made % PUT_BATCH or not os.path.exists("stop"):
        call("POST", "/v1/items?lines=true", lines(made), made)
        made = batch_end(made)
        record(f"accepted {INDEX}-{made}")
    record(f"total {INDEX}-{made}")


def stdio_producer() -> None:
    """Prints the same lines in each run, and never fewer than an earlier run did."""
    # The run's end waits for all that the pipe holds.
    fcntl.fcntl(sys.stdout, fcntl.F_SETPIPE_SZ, 4096)
    mark = os.open(f"made-{INDEX}", os.O_RDWR | os.O_CREAT)
    before, made = os.fstat(mark).st_size, 0
    while made < before or not os.path.exists("stop"):
        os.ftruncate(mark, max(before, made + PUT_BATCH))
        print(lines(made), end="", flush=True)
        made += PUT_BATCH
    record(f"total {INDEX}-{made}")


def own_line(producer: str, number: int) -> str:
    return f"{producer}-{number}@{POD}/{os.getpid()}\n"


def regrouped(producer: str, number: int) -> str:
    """Of four items, the first has an empty result and the second has two lines."""
    numbers = {0: [], 1: [number - 1, number]}.get(number % 4, [number])
    return "".join(own_line(producer, each) for each in numbers)


def http_consumer(batch_size: int, result: Callable[[str, int], str] | None = None) -> None:
    def ack(claim: dict[str, Any]) -> Any:
        producer, number = claim["item"].split("@")[0].split("-")
        return {"claim": claim["claim"], "result": result(producer, int(number))} if result else claim["claim"]

    claims: list[dict[str, Any]] = []
    while True:
        record("ask")
        answers = json.dumps({"ack": [ack(claim) for claim in claims]})
        batch = call("POST", f"/v1/answers?next={batch_size}", answers)
        for verb, lost in (("acked", False), ("refused", True)):
            if ids := [str(claim["id"]) for claim in claims if (claim["claim"] in batch["lost"]) == lost]:
                record(f"{verb} {' '.join(ids)}")
        if batch["stop"]:
            return
        if claims := batch["claims"]:
            record(f"clock {time.monotonic():.3f}")
            record("start " + " ".join(f"{claim['id']}:{claim['item']}" for claim in claims))
            while os.path.exists(f"slow-{POD}"):
                time.sleep(0.02)
                record("tick")
            record("end")


def detach_child() -> int:
    """Starts a process that has another session, no environment and no parent, and returns its id."""
    loop = f"while echo {POD}/{os.getpid()} child >>history; do sleep 0.2; done"
    return int(subprocess.check_output(["sh", "-c", 'setsid sh -c "$0" >/dev/null 2>&1 & echo $!', loop], env={}))


MODES: dict[str, Callable[[], None]] = {
    "http-producer": http_producer,
    "stdio-producer": stdio_producer,
    "http-consumer": lambda: http_consumer(32),
    "first-stage": lambda: http_consumer(32, own_line),
    "second-stage": lambda: http_consumer(32, regrouped),
    "last-stage": lambda: http_consumer(200, own_line),
}
record("up")
child = detach_child()
MODES[sys.argv[1]]()
# After a success it would stay.
os.kill(child, signal.SIGKILL)
