"""The format that a command's documents will be written in."""

from ..formats.lines import suffix_of
from ..formats.options import OUTPUT_FORMATS, WritingOptions


def output_format(options: WritingOptions) -> str:
    suffix = suffix_of(options.output)[1:]
    return options.to or (suffix if suffix in OUTPUT_FORMATS else "jsonl")
