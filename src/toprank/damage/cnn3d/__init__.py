"""The 3D CNN of Miyamoto (2020) with a kernel RankSVM. Only `training` needs PyTorch."""
