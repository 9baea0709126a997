"""A small language of blocks and instructions. Every front end is lowered to it, and every analysis reads it."""

from dataflow.analysis.ir.ops import ITEM, Block, Code, Instruction, Loop, Op, Storage, Variable

__all__ = ["ITEM", "Block", "Code", "Instruction", "Loop", "Op", "Storage", "Variable"]
