"""The arithmetic of the stream, written once against the Array API.

Every function takes the namespace `xp` first. It may be NumPy, a framework's, or the one that emits
LLVM IR. A kernel uses only operations that are exact or correctly rounded in all of them.
"""
