"""Spells a lowered program in LLVM's assembly language. It decides nothing."""
