"""The host path: kernels traced to LLVM IR, compiled for this CPU and run on threads."""
