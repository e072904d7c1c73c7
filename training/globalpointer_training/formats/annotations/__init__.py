"""From rows and lines to entities: one reader for each kind of annotation."""
