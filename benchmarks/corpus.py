"""The labelled loops, and the published packages that they are in. A wheel is downloaded once, and only ever read."""

import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

LABELS = Path(__file__).parent / "labels"
CACHE = Path(tempfile.gettempdir()) / "dataflow-corpus"


def read_labels(name):
    """Return the labels of a set in `labels/`, or of the file at a path."""
    path = Path(name) if name.endswith(".jsonl") else LABELS / f"{name}.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()]


def unpack(package):
    """Return the folder that holds the wheel of `name==version`."""
    folder = CACHE / package.replace("==", "-")
    if not folder.exists():
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
            subprocess.run([*download, "--ignore-requires-python", "-d", scratch, package], check=True)
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
                wheel.extractall(Path(scratch, "tree"))
            Path(scratch, "tree").rename(folder)
    return folder
