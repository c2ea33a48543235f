"""Writing LLVM's assembly language, and turning it into a function that Python can call."""
