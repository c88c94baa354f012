"""What three kinds of GPU report about themselves, and a way to run their schedules on whatever device is here."""

from dataclasses import replace

from delegate.compiler.instructions import DOT_BYTES, DOT_SIGNED_BYTES, Instruction
from delegate.compiler.vendors import INTEL, MALI, NVIDIA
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

TARGETS = {
    "mali": replace(MALI.target(2, 384, 32 * 1024), instructions=(PORTABLE_DOT,), rounds_correctly=False),
    "integrated": replace(INTEL.target(12, 256, 64 * 1024), instructions=(PORTABLE_DOT,)),
    "nvidia": NVIDIA.target(132, 1024, 48 * 1024),
}


def pose_as(monkeypatch, target):
    monkeypatch.setattr(OpenCLDevice, "target", lambda *_: target)
