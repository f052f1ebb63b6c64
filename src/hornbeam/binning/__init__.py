"""From feature values to bins: where each feature is cut, and the pages that hold each row's bins."""
