"""The folder of entries: whole or absent, bounded, and never a cause of failure."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from delegate import cache as module
from delegate.cache import Cache, key_of, name_of

KEY = key_of("entry")
SIZES = [100, 2**20]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    "damage",
    [lambda x: b"", lambda x: x[:-1], lambda x: x + b"\0", lambda x: x[:50] + bytes([x[50] ^ 1]) + x[51:]],
    ids=["empty", "cut", "longer", "one bit"],
)
def test_a_damaged_entry_is_absent(tmp_path, size, damage):
    cache, path, content = Cache(tmp_path), tmp_path / "compiled" / KEY, os.urandom(size)
    cache.put(KEY, content[:7], memoryview(content)[7:])
    assert cache.get(KEY) == content
    path.write_bytes(damage(path.read_bytes()))
    assert cache.get(KEY) is None


def test_an_entry_under_another_name_is_absent(tmp_path):
    Cache(tmp_path).put(KEY, b"content")
    (tmp_path / "compiled" / KEY).rename(tmp_path / "compiled" / key_of("other"))
    assert Cache(tmp_path).get(key_of("other")) is None


def test_readers_see_whole_entries_while_others_write(tmp_path):
    contents = [bytes([number]) * (2**20 + number) for number in range(4)]

    def write_and_read(content):
        Cache(tmp_path).put(KEY, content)
        return Cache(tmp_path).get(KEY)

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(write_and_read, contents * 5))
    assert all(entry is not None and bytes(entry) in contents for entry in found)
    assert [path.name for path in (tmp_path / "compiled").iterdir()] == [KEY]


def test_the_entries_used_last_stay_and_so_do_files_of_others(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "LEAST_ROOM", 1_000_000)
    monkeypatch.setattr(module, "_DISK_SHARE", 2**62)
    cache, folder, keys = Cache(tmp_path), tmp_path / "compiled", [key_of(number) for number in range(6)]
    folder.mkdir()
    for name in ("notes.txt", f"{KEY}.0123456789abcdef"):
        (folder / name).write_bytes(bytes(300_000))
        os.utime(folder / name, (0, 0))
    for age, key in enumerate(keys, start=1):
        Cache(tmp_path).put(key, bytes(300_000))
        os.utime(folder / key, (age, age))
        assert Cache(tmp_path).get(keys[0])
    assert {path.name for path in folder.iterdir()} == {"notes.txt", keys[0], *keys[-2:]}
    # One model may be larger than the bound.
    for key in keys:
        cache.put(key, bytes(600_000))
    assert {path.name for path in folder.iterdir()} == {"notes.txt", *keys}


def test_a_failed_write_leaves_nothing(tmp_path):
    (tmp_path / "compiled" / KEY).mkdir(parents=True)
    Cache(tmp_path).put(KEY, b"content")
    assert Cache(tmp_path).get(KEY) is None
    assert [path.name for path in (tmp_path / "compiled").iterdir()] == [KEY]


@pytest.mark.parametrize("size", [20_000, 2**20])
def test_a_blob_that_was_written_to_is_absent(tmp_path, size):
    cache, content = Cache(tmp_path), os.urandom(size)
    cache.put_blob(name := name_of(content), content)
    assert cache.get_blob(name, size).tobytes() == cache.blob_path(name).read_bytes() == content
    with (tmp_path / "compiled" / name).open("r+b") as file:
        file.write(bytes([content[0] ^ 1]))
    assert (cache.get_blob(name, size), cache.blob_path(name)) == (None, None)


def test_a_large_blob_is_hashed_only_if_it_has_lost_its_seal_and_holds_no_descriptor(tmp_path, monkeypatch):
    cache, content, hashed = Cache(tmp_path), os.urandom(2**20), []
    cache.put_blob(name := name_of(content), content)
    monkeypatch.setattr(module, "name_of", lambda data: hashed.append(1) or name_of(data))
    descriptors = len(os.listdir("/dev/fd"))  # noqa: PTH208
    blobs = [cache.get_blob(name, len(content))]
    os.utime(tmp_path / "compiled" / name)
    blobs.append(cache.get_blob(name, len(content)))
    assert ([blob.tobytes() for blob in blobs], hashed) == ([content] * 2, [1])
    assert len(os.listdir("/dev/fd")) <= descriptors  # noqa: PTH208
