"""From a batch's scores to each text's answer. It needs neither torch nor Transformers."""
