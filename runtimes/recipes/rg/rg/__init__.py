"""ripgrep's everyday flags and ignore rules. This package chooses the files, and GNU grep searches them."""
