"""Reading the headers and the symbols of 64-bit ELF, Mach-O and PE libraries."""

import re
import struct
from typing import NamedTuple

_IN_LIBSYSTEM = re.compile(r"dyld_stub_binder|memcpy|memmove|memset(_pattern16)?|(__)?bzero|__chkstk_darwin")
"""What clang may call unasked on macOS. It does not count as an import."""


class Library(NamedTuple):
    system: str
    architecture: str
    exported: set
    imported: set
    is_signed: bool = False


def read_library(content):
    readers = {b"\x7fE": _elf, b"\xcf\xfa": _mach_o, b"MZ": _portable_executable}
    return readers[content[:2]](content)


def _name(content, start):
    return content[start : content.index(0, start)].decode()


def _elf(content):
    shared_object, dynamic_symbols = 3, 11
    kind, machine, table, count = struct.unpack_from("<16xHH20xQ12xH", content)
    assert kind == shared_object
    sections = [struct.unpack_from("<4xI16xQQI", content, table + 64 * number) for number in range(count)]
    start, size, strings = next(rest for kind, *rest in sections if kind == dynamic_symbols)
    exported, imported = set(), set()
    for name, section in struct.iter_unpack("<I2xH16x", content[start + 24 : start + size]):
        (exported if section else imported).add(_name(content, sections[strings][1] + name))
    return Library("linux", {62: "x86_64", 183: "aarch64"}[machine], exported, imported)


def _mach_o(content):
    dylib, symbol_table, code_signature, external, undefined_external = 6, 2, 0x1D, 0x0F, 0x01
    machine, kind, count = struct.unpack_from("<4xI4xII", content)
    assert kind == dylib
    commands, at = {}, 32
    for _ in range(count):
        command, size = struct.unpack_from("<II", content, at)
        commands[command], at = at, at + size
    start, count, strings = struct.unpack_from("<8xIII", content, commands[symbol_table])
    symbols = list(struct.iter_unpack("<IB11x", content[start : start + 16 * count]))
    exported, imported = (
        {_name(content, strings + name).removeprefix("_") for name, kind in symbols if kind == wanted}
        for wanted in (external, undefined_external)
    )
    exported -= {"_mh_dylib_header", "__dso_handle"}  # The linker's own.
    imported = {name for name in imported if not _IN_LIBSYSTEM.fullmatch(name)}
    architecture = {0x1000007: "x86_64", 0x100000C: "aarch64"}[machine]
    return Library("darwin", architecture, exported, imported, code_signature in commands)


def _portable_executable(content):
    """What it imports is given as the names of other libraries."""
    is_dll, (header,) = 0x2000, struct.unpack_from("<I", content, 0x3C)
    machine, count, optional_size, flags, exports, imports = struct.unpack_from("<4xHH12xHH112xI4xI", content, header)
    assert flags & is_dll
    table = header + 24 + optional_size
    sections = [struct.unpack_from("<12xI4xI", content, table + 40 * number) for number in range(count)]

    def in_file(address):
        start, position = max(section for section in sections if section[0] <= address)
        return position + address - start

    count, names = struct.unpack_from("<24xI4xI", content, in_file(exports))
    exported = {_name(content, in_file(name)) for name in struct.unpack_from(f"<{count}I", content, in_file(names))}
    imported, at = set(), imports
    while at and (name := struct.unpack_from("<12xI", content, in_file(at))[0]):
        imported.add(_name(content, in_file(name)))
        at += 20
    return Library("win32", {0x8664: "x86_64", 0xAA64: "aarch64"}[machine], exported, imported)
