#!/bin/sh
# An Http consumer that squares numbers one at a time, with curl 7.84 or later.
set -eu
item=$(mktemp)
trap 'rm -f "$item"' EXIT

while :; do
  reply=$(curl -sS -X POST -o "$item" -w '%{http_code} %header{Prodcon-Claim}' "$PRODCON_URL/v1/claims?wait=30s")
  case $reply in
    200*) claim=${reply#* } ;;
    204*) continue ;; # None yet.
    410*) exit 0 ;;   # The job is over, or this pod is leaving.
    *) cat "$item" >&2 && exit 1 ;;
  esac
  number=$(cat "$item")
  case $number in
    '' | 0?* | *[!0-9]*) curl -sS -d 'not a number' "$PRODCON_URL/v1/claims/$claim/nack" >&2 ;;
    *)
      echo "$number $((number * number))"
      curl -sS -X POST "$PRODCON_URL/v1/claims/$claim/ack" >&2
      ;;
  esac
done
