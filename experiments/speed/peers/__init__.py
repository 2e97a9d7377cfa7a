"""The same work as ours, in PyTorch.

"stock" is what PyTorch Geometric's examples teach: its layers on dense features, and its GAE loss.
"tuned" is what an expert writes by hand: CSR products with stored transposes, and fused Adam.
"""
