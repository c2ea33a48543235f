"""The optimiser: passes from `mir` to `mir`, which know neither numpy nor LLVM. `pipeline` has their order."""
