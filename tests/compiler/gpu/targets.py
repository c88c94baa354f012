"""What three kinds of GPU report about themselves, and a way to run their schedules on whatever device is here."""

from dataclasses import replace

from delegate.compiler.instructions import DOT_BYTES, Instruction
from delegate.compiler.target import Target
from delegate.devices.opencl import Device

_PRODUCTS = ", ".join(f"products(left.s{lane}, right.s{lane})" for lane in range(4))
PORTABLE_DOT = Instruction(
    DOT_BYTES,
    "gpu",
    "static inline int products(int left, int right) {\n"
    "  int4 each = convert_int4(as_uchar4(left)) * convert_int4(as_char4(right));\n"
    "  return each.x + each.y + each.z + each.w;\n}\n"
    f"static inline int4 {DOT_BYTES}4(int4 sums, int4 left, int4 right) {{ return sums + (int4)({_PRODUCTS}); }}\n",
)
"""Stands in for cl_khr_integer_dot_product, so that packing bytes into words is tested on any driver."""

_GPU = Target(family="gpu", lanes=4)
TARGETS = {
    "mali": replace(_GPU, workers=2, registers=8, group_size=384, stages=False, instructions=(PORTABLE_DOT,)),
    "integrated": replace(_GPU, workers=12, group_size=256, local_bytes=64 * 1024, instructions=(PORTABLE_DOT,)),
    "nvidia": replace(_GPU, workers=132, group_size=1024, local_bytes=48 * 1024),
}


def pose_as(monkeypatch, target):
    monkeypatch.setattr(Device, "target", lambda *_: target)
