"""Before an epoch is kept: look for parts of the target that its q would miss, and patch them."""
