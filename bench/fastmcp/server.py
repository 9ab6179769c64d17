"""Serves an OpenAPI description over stdio with FastMCP, in its fastest setting."""

import json
import sys
from pathlib import Path

import httpx2
import yaml
from fastmcp import FastMCP


def main(description: Path, base_url: str) -> None:
    text = description.read_bytes()
    spec = json.loads(text) if description.suffix == ".json" else yaml.load(text, yaml.CSafeLoader)
    client = httpx2.AsyncClient(base_url=base_url, trust_env=False)
    server = FastMCP.from_openapi(spec, client, validate_output=False, forward_client_headers=False)
    server.run(show_banner=False, log_level="ERROR")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
