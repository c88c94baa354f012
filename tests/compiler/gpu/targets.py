"""What three kinds of GPU report about themselves, and a way to run their schedules on whatever device is here."""

from dataclasses import replace

from delegate.compiler.instructions import DOT_BYTES, DOT_SIGNED_BYTES, Instruction
from delegate.compiler.target import Target
from delegate.devices.opencl.device import OpenCLDevice

PORTABLE_DOT = Instruction(
    DOT_BYTES,
    "static inline int$n dot_bytes$lanes(int$n sums, int$n left, int$n right) {\n"
    "  for (int shift = 0; shift < 32; shift += 8) sums += (left >> shift & 255) * (right << (24 - shift) >> 24);\n"
    "  return sums;\n}\n",
)
"""Stands in for cl_khr_integer_dot_product, so that packing bytes into words is tested on any driver."""
PORTABLE_SIGNED_DOT = Instruction(
    DOT_SIGNED_BYTES,
    "static inline int$n dot_signed_bytes$lanes(int$n sums, int$n left, int$n right) {\n"
    "  for (int shift = 0; shift < 32; shift += 8) sums += (left << shift >> 24) * (right << shift >> 24);\n"
    "  return sums;\n}\n",
)
"""Stands in for Arm's `sdot`."""

_GPU = Target(family="gpu", lanes=4)
TARGETS = {
    "mali": replace(_GPU, workers=2, registers=8, group_size=384, has_local_memory=False, instructions=(PORTABLE_DOT,)),
    "integrated": replace(_GPU, workers=12, group_size=256, local_bytes=64 * 1024, instructions=(PORTABLE_DOT,)),
    "nvidia": replace(_GPU, workers=132, group_size=1024, local_bytes=48 * 1024),
}


def pose_as(monkeypatch, target):
    monkeypatch.setattr(OpenCLDevice, "target", lambda *_: target)
