"""An Http consumer that squares numbers in batches. One call answers a batch and claims the next."""

import json
import os
import urllib.request

URL = os.environ["PRODCON_URL"]
BATCH = 250


def main() -> None:
    done: list[str] = []
    failed: list[dict[str, str]] = []
    while True:
        answers = json.dumps({"ack": done, "nack": failed}).encode()
        with urllib.request.urlopen(f"{URL}/v1/answers?next={BATCH}", answers) as reply:
            batch = json.load(reply)
        if batch["stop"]:
            return
        done, failed = [], []
        for claim in batch["claims"]:
            try:
                print(claim["item"], int(claim["item"]) ** 2, flush=True)
                done.append(claim["claim"])
            except (KeyError, ValueError):
                failed.append({"claim": claim["claim"], "reason": "not a number"})


if __name__ == "__main__":
    main()
