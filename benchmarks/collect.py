"""Put the models that models.tsv lists into FOLDER/tuning and FOLDER/heldout, and check them.

    python benchmarks/collect.py FOLDER [--search DOWNLOADS] [--exporter PYTHON]

Files are found under DOWNLOADS by their SHA-256, whatever their names: put checkouts and unpacked wheels there.
The Hugging Face models are built by export.py, under a Python that has its requirements.
"""

from __future__ import annotations

import argparse
import csv
import hashlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from delegate.graph import Shape
from delegate.tools import LoadedModel

Entry = dict[str, str]
"""A row of models.tsv."""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--search", type=Path, metavar="DOWNLOADS", help="a folder to take files from")
    parser.add_argument("--exporter", metavar="PYTHON", help="a Python to run export.py with")
    arguments = parser.parse_args()
    wanted = {arguments.folder / entry["half"] / f"{entry['name']}.tflite": entry for entry in _entries()}
    for path in wanted:
        path.parent.mkdir(parents=True, exist_ok=True)
    if arguments.search:
        _copy_found(_missing(wanted), arguments.search)
    if arguments.exporter:
        _export(_missing(wanted), arguments.exporter)
    faults = [f"{path}: {fault}" for path, entry in wanted.items() if (fault := _fault(path, entry))]
    print(*faults, f"{len(wanted) - len(faults)} of {len(wanted)} files are as listed.", sep="\n")
    return 1 if faults else 0


def listed_shapes(loaded: LoadedModel) -> dict[str, Shape]:
    """The shape to time a listed model at, if it leaves that of its one input open."""
    shape = next((entry["shape"] for entry in _entries() if f"{entry['name']}.tflite" == loaded.name), "")
    return dict.fromkeys(loaded.inputs, tuple(map(int, shape.split(",")))) if shape else {}


def _entries() -> list[Entry]:
    with Path(__file__).with_name("models.tsv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def _missing(wanted: dict[Path, Entry]) -> dict[Path, Entry]:
    return {path: entry for path, entry in wanted.items() if not path.exists()}


def _copy_found(missing: dict[Path, Entry], downloads: Path) -> None:
    found = {_sha256(path): path for path in downloads.rglob("*.tflite") if path.is_file()}
    for path, entry in missing.items():
        if entry["sha256"] in found:
            _copy_with_onnx(found[entry["sha256"]], path)


def _export(missing: dict[Path, Entry], python: str) -> None:
    paths = [path for path, entry in missing.items() if entry["source"] == "export"]
    if not paths:
        return
    networks = sorted({path.stem.rpartition("_")[0] for path in paths})
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([python, Path(__file__).with_name("export.py"), folder, *networks], check=True)
        for path in paths:
            _copy_with_onnx(Path(folder, path.name), path)


def _copy_with_onnx(source: Path, target: Path) -> None:
    shutil.copyfile(source, target)
    if (twin := source.with_suffix(".onnx")).exists():
        shutil.copyfile(twin, target.with_suffix(".onnx"))


def _fault(path: Path, entry: Entry) -> str | None:
    origin = " ".join(filter(None, (entry[column] for column in ("source", "origin", "revision", "path"))))
    if not path.exists():
        return f"missing ({origin})"
    return None if _sha256(path) == entry["sha256"] else f"its SHA-256 is not that of the listed file ({origin})"


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


if __name__ == "__main__":
    sys.exit(main())
