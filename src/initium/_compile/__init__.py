"""Kernels traced to LLVM IR: compiled for this CPU and run on threads, or launched on CUDA."""
